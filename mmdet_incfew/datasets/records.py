"""Edits to lists of mmdet's per-image records."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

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


def classes_of(dataset: Any) -> ClassList:
    described = dataset.metainfo  # A ConcatDataset may give a list.
    return ClassList((described[0] if isinstance(described, list) else described)['classes'])


def records_of(dataset: Any) -> Iterator[Record]:
    return (dataset.get_data_info(index) for index in range(len(dataset)))


def first_true_boxes(records: Iterable[Record], labels: Iterable[int], most: int) -> list[Record]:
    """Copies of the records, with only the first `most` plain, true boxes of each label."""
    wanted = Counter(dict.fromkeys(labels, most))
    chosen: dict[str, Record] = {}
    for record in records:
        if record['img_path'] in chosen:  # A repeated dataset.
            continue
        boxes = []
        for box in record['instances']:
            if wanted[box['bbox_label']] and not box['ignore_flag'] and 'score' not in box:
                wanted[box['bbox_label']] -= 1
                boxes.append(box)
        if boxes:
            chosen[record['img_path']] = {**record, 'instances': boxes}
        if not wanted.total():
            break
    return list(chosen.values())


def true_corners(boxes: Iterable[dict[str, Any]]) -> Tensor:
    """(N, 4) corners of a record's instances."""
    return torch.tensor([box['bbox'] for box in boxes], dtype=torch.float32).view(-1, 4)
