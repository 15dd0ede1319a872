"""What the user's data holds, and what will become of each box."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from statistics import median_high

from ...core import ClassList, InputError, did_you_mean
from ...datasets.image_checks import check_images
from ...datasets.readers import read_annotations
from ...datasets.readers.annotations import Record
from ...datasets.records import describe_counts, labels_of, relabel

MOST_NAMED = 6
RARE = 0.02  # A class with this share of the median class's boxes may be a slip.


@dataclass
class DataSet:
    """One of the user's sets.

    Attributes:
        records: Labelled by `classes`.
        changes: How many boxes were mended or dropped, by reason.
        left_out: How many boxes were left out, by class.
    """

    path: Path
    classes: ClassList
    records: list[Record]
    changes: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)

    @classmethod
    def read(cls, path: Path, split: str = 'train') -> DataSet:
        found = read_annotations([path], split=split)
        if not found.records:
            raise InputError(f'{path} lists no images.')
        check_images(found.records)
        return cls(path, found.classes, found.records, found.changes)

    @property
    def counts(self) -> Counter[str]:
        """Boxes by class, without the difficult and crowd ones."""
        boxes = (box for record in self.records for box in record['instances'])
        return Counter(self.classes[box['bbox_label']] for box in boxes if not box['ignore_flag'])

    def keep(self, classes: ClassList) -> DataSet:
        """Labels by `classes` from now on, and counts the boxes that this leaves out."""
        self.left_out += relabel(self.records, self.classes, classes)
        self.classes = classes
        return self

    def describe(self) -> str:
        boxes = sum(len(labels_of(record)) for record in self.records)
        text = f'{self.path}: {len(self.records)} images, {boxes} boxes'
        if ignored := boxes - self.counts.total():
            text += f', {ignored} of them difficult or crowds'
        if self.changes:
            text += f'. Boxes {describe_counts(self.changes)}'
        if self.left_out:
            commonest = describe_counts(Counter(dict(self.left_out.most_common(MOST_NAMED))))
            more = f' and {extra} more' if (extra := len(self.left_out) - MOST_NAMED) > 0 else ''
            text += f'. Left out: {self.left_out.total()} boxes of {commonest}{more}'
        return f'{text}.'


def choose_classes(data: DataSet, wanted: Sequence[str] | None) -> ClassList:
    """Those asked for, or else every class that has a box."""
    counts = data.counts
    present = ClassList(name for name in data.classes if counts[name])
    if not present:
        raise InputError(
            f'{data.path} has no boxes. Give the COCO, VOC or YOLO labels, or a folder with them.'
        )
    for name in ClassList(wanted or ()) - present:
        raise InputError(f'{data.path} has no box of {name!r}. {did_you_mean(name, present)}')
    return ClassList(present[present.index(name)] for name in ClassList(wanted or present))


def doubts(data: DataSet, old: ClassList, new: ClassList) -> list[str]:
    """What looks like a slip in the labels. Call it before `DataSet.keep`."""
    counts = data.counts
    notes = []
    if empty := [name for name in data.classes - old if not counts[name]]:
        notes.append(f'Listed without any box, so not added: {", ".join(empty)}.')
    usual = median_high([counts[name] for name in new] or [0])
    for name in new:
        if counts[name] <= RARE * usual:
            notes.append(
                f'{name} has {counts[name]} box(es), far fewer than the other new classes. '
                'If it is a slip, leave it out with --classes.'
            )
        if alike := get_close_matches(name, old, n=1, cutoff=0.9):
            notes.append(
                f"{name} is added as a new class, though it resembles the model's {alike[0]}. "
                'If they are one class, rename it in the labels or leave it out with --classes.'
            )
    return notes
