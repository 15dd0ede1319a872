"""Edits to lists of mmdet's per-image records."""

from collections import Counter
from collections.abc import Iterable

from ..core import ClassList
from .readers.annotations import Record


def relabel(records: Iterable[Record], old: ClassList, new: ClassList) -> Counter[str]:
    """Renumbers boxes in place, by name. Drops those that `new` lacks, and counts them by class."""
    dropped: Counter[str] = Counter()
    if old == new:
        return dropped
    labels = old.positions_in(new)
    for record in records:
        kept = []
        for box in record['instances']:
            label = labels[box['bbox_label']]
            if label is None:
                dropped[old[box['bbox_label']]] += 1
            else:
                box['bbox_label'] = label
                kept.append(box)
        record['instances'] = kept
    return dropped


def labels_of(record: Record) -> list[int]:
    return [box['bbox_label'] for box in record['instances']]


def describe_counts(counts: Counter[str]) -> str:
    return ', '.join(f'{name} ({count})' for name, count in counts.most_common())
