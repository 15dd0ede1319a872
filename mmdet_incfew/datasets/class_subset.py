from collections.abc import Sequence
from typing import Any

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..core import ClassList, InputError, did_you_mean
from .readers.annotations import Record
from .records import labels_of, relabel
from .wrapper import LabelWrapper


@DATASETS.register_module()
class ClassSubsetDataset(LabelWrapper):
    """The images of a dataset that hold certain classes, with only those classes' boxes.

    Labels follow `metainfo.classes`, which defaults to `keep`.

    Args:
        keep: The classes whose boxes stay.
        images_with: An image stays if it has a box of one of these, even a difficult one.
            Defaults to `keep`. Each must have a box somewhere.
    """

    def __init__(
        self,
        dataset: Any,
        keep: Sequence[str] | str,
        images_with: Sequence[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        self.keep = ClassList(keep)
        self.images_with = ClassList(images_with or keep)
        super().__init__(dataset, **kwargs)

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        used = {label for record in records for label in labels_of(record)}
        present = ClassList(classes[label] for label in sorted(used))
        for name in self.images_with - present:
            raise InputError(f'The data has no box of {name!r}. {did_you_mean(name, present)}')
        wanted = set(self.images_with.positions_in(classes))
        subset = [record for record in records if not wanted.isdisjoint(labels_of(record))]
        for name in self.keep:
            self.settle_classes(self.keep).index(name, 'metainfo.classes')
        others = relabel(subset, classes, self.keep)
        relabel(subset, self.keep, self.classes)
        print_log(
            f'{len(subset)} of {len(records)} images hold {self.images_with}. They keep '
            f'{sum(len(record["instances"]) for record in subset)} boxes, and lose '
            f'{others.total()} of other classes.',
            'current',
        )
        return subset
