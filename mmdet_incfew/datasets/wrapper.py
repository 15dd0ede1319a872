"""The base of datasets that edit another dataset's labels before its pipeline runs."""

from collections.abc import Callable
from typing import Any

from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset

from ..core import ClassList, InputError
from ..core.config_tree import Node, type_name
from ..upstream.coco_labels import CocoDatasetByName
from .base import NamedDataset
from .readers.annotations import Record
from .records import records_of, relabel

# These add no labels of their own, but must see ours.
OUTER_WRAPPERS = ('MultiImageMixDataset', 'RepeatDataset', 'ClassBalancedDataset')


class LabelWrapper(NamedDataset):
    """Takes over the records and the pipeline of `dataset`, a config or a built dataset.

    Edited boxes enter the pipeline as ordinary annotations, so every transform handles them.
    Wrapping one of `OUTER_WRAPPERS` gives that wrapper, with this one inside it.
    """

    def __new__(cls, dataset: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataset, dict) and type_name(dataset) in OUTER_WRAPPERS:
            return DATASETS.build({**dataset, 'dataset': cls(dataset['dataset'], *args, **kwargs)})
        return super().__new__(cls)

    def __init__(self, dataset: Node | BaseDataset, **kwargs: Any) -> None:
        self._wrapped = dataset
        # The outer wrappers read the classes as soon as this is built, so it cannot be lazy.
        super().__init__(**{**kwargs, 'lazy_init': False}, data_prefix={})

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        """Gets the wrapped records, labelled by `classes`; returns ours, by `self.classes`."""
        raise NotImplementedError

    def load_data_list(self) -> list[Record]:
        parts = _build_parts(self.__dict__.pop('_wrapped'))
        named = [ClassList(part.metainfo['classes']) for part in parts]
        classes = ClassList.joined(named)
        records: list[Record] = []
        for index, (part, names) in enumerate(zip(parts, named, strict=True)):
            own = list(records_of(part)) if part.serialize_data else part.data_list
            relabel(own, names, classes)
            for record in own:
                record['parts'] = (*record.get('parts', ()), index)
            records += own
        self.pipeline = _PipelineOfPart([part.pipeline for part in parts])
        self.test_mode = parts[0].test_mode
        return self.edit(records, classes)


class _PipelineOfPart:
    """Sends a record through the pipeline of the dataset that it came from."""

    def __init__(self, pipelines: list[Callable[[Record], Any]]) -> None:
        self.pipelines = pipelines

    def __call__(self, record: Record) -> Any:
        *record['parts'], index = record['parts']
        return self.pipelines[index](record)


def _build_parts(dataset: Node | BaseDataset) -> list[BaseDataset]:
    if not isinstance(dataset, dict):
        if not isinstance(dataset, BaseDataset):
            raise InputError(f'Give the config of this {type(dataset).__name__}, not the object.')
        return [dataset.get_subset(range(len(dataset)))]  # A copy: the caller's stays as it is.
    name = type_name(dataset)
    if name == 'ConcatDataset':
        return [part for child in dataset['datasets'] for part in _build_parts(child)]
    if name == 'RepeatDataset':
        return [part for _ in range(dataset['times']) for part in _build_parts(dataset['dataset'])]
    if name in OUTER_WRAPPERS:
        raise InputError(f'Put {name} around ConcatDataset, not inside it.')
    kind = CocoDatasetByName if name == 'CocoDataset' else dataset['type']
    return [DATASETS.build({**dataset, 'type': kind, 'serialize_data': False, 'lazy_init': False})]
