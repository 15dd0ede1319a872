"""A checkpoint together with what it takes to run it: classes, model and test pipeline."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS
from mmengine.config import Config

from ..core import ClassList, InputError, files
from ..core.config_text import config_text
from ..core.config_tree import (
    Node,
    nodes_of_type,
    set_class_count,
    source_datasets,
    type_name,
    walk,
)
from .allowed_types import make_safe
from .model_zoo import zoo_config
from .own_model import misnamed_head, untrained, wrong_names
from .reading import Checkpoint, history_meta, read_checkpoint

# These differ from mmdet's own only in how they train. Each lists the arguments that it adds.
STOCK_TWINS = {
    'CIoUYOLOV3Head': ('YOLOV3Head', ('box_loss_weight', 'ignore_iof_thr')),
    'FewShotFasterRCNN': ('FasterRCNN', ('cache_gb',)),
}
Replacing = Callable[[Path], AbstractContextManager[Path]]
SCHEDULE_KEYS = ('max_epochs', 'max_iters')


@dataclass
class DetectorFile:
    """A detector as a file.

    Attributes:
        model: The model's config, with its class count set and no pretrained weights to fetch.
        test_pipeline: It loads no annotations.
        schedule: The base's `max_epochs` or `max_iters`, if known.
        self_contained: Whether all this came from the checkpoint alone.
    """

    checkpoint: Checkpoint
    classes: ClassList
    model: Any
    test_pipeline: list[Node]
    schedule: dict[str, int]
    self_contained: bool

    @classmethod
    def open(cls, location: str | Path, config: str | Path | None = None) -> DetectorFile:
        """The config is `config`, or else the model zoo's for this name, or the file's own."""
        checkpoint = read_checkpoint(location)
        config = config or zoo_config(checkpoint.path)
        if config and not Path(config).is_file():
            raise InputError(f'The config {config} does not exist.')
        cfg = Config.fromfile(config) if config else checkpoint.config
        pipeline = image_steps(cfg)
        if 'model' not in cfg or not pipeline:
            raise InputError(
                f'{config or checkpoint.path} holds no mmdet 3 config with a model and a test '
                'pipeline. Give that config as a file (--config, or old_config).'
            )
        model = untrained(cfg.model)
        if not config:
            make_safe([model, pipeline], checkpoint.path)
        configured = _configured_classes(cfg) if config else ClassList()
        if (count := misnamed_head(checkpoint, model)) and len(configured) != count:
            raise wrong_names(checkpoint, count)
        if count or not checkpoint.classes:
            checkpoint.classes = configured
        classes = checkpoint.named_classes()
        set_class_count(model, len(classes))
        loop = cfg.get('base_schedule') or cfg.get('train_cfg') or {}
        schedule = {key: loop[key] for key in SCHEDULE_KEYS if isinstance(loop.get(key), int)}
        return cls(checkpoint, classes, model, pipeline, schedule, self_contained=not config)

    def config_text(self, imports_us: bool = False) -> str:
        """A config with no data path and the fewest of our modules."""
        model = copy.deepcopy(self.model)
        for node in walk(model):
            if type_name(node) in STOCK_TWINS:
                node['type'], arguments = STOCK_TWINS[type_name(node)]
                for argument in arguments:
                    node.pop(argument, None)
        # mmdet's inferencer builds the test set lazily, only to look for a palette.
        dataset = dict(type='CocoDataset', metainfo=dict(classes=self.classes.names, palette=None))
        cfg = dict(
            default_scope='mmdet',
            model=model,
            test_dataloader=dict(dataset=dict(dataset, pipeline=self.test_pipeline)),
            visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
            base_schedule=self.schedule,
        )
        imports = dict(custom_imports=dict(imports=['mmdet_incfew'])) if imports_us else {}
        return config_text(imports | cfg)

    def save(self, path: Path, replacing: Replacing = files.replacing) -> None:
        meta = dict(
            cfg=self.config_text(),
            dataset_meta=dict(classes=self.classes.names),
            **history_meta(self.checkpoint.history or [self.classes], self.checkpoint.format or 1),
        )
        content = BytesIO()  # torch's own writer reports a full disk as an internal error.
        torch.save(dict(state_dict=self.checkpoint.weights, meta=meta), content)
        with replacing(path) as partial:
            partial.write_bytes(content.getbuffer())


def _test_set(cfg: Config) -> Node:
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
    return source_datasets(loader['dataset'])[0] if loader else {}


def image_steps(cfg: Config) -> list[Node]:
    """The config's test pipeline, for images without annotations. Empty if it has none."""
    steps = _test_set(cfg).get('pipeline', ())
    return copy.deepcopy([step for step in steps if type_name(step) != 'LoadAnnotations'])


def input_scale(pipeline: list[Node]) -> tuple[int, ...]:
    """The sides that a test image is fitted into, or 0 if the model takes images as they are."""
    resizes = nodes_of_type(pipeline, 'Resize')
    scale = resizes[0].get('scale') or 0 if resizes else 0
    return (scale, scale) if isinstance(scale, int) else tuple(scale)


def dataset_classes(dataset: Node) -> ClassList:
    """The classes that a dataset's type has when its config names none."""
    kind = DATASETS.get(dataset['type']) if isinstance(dataset['type'], str) else dataset['type']
    return ClassList(getattr(kind, 'METAINFO', {}).get('classes', ()))


def _configured_classes(cfg: Config) -> ClassList:
    dataset = _test_set(cfg)
    return ClassList((dataset.get('metainfo') or {}).get('classes', ())) or dataset_classes(dataset)
