"""What became of each true box, and of each detection that is sure enough to be shown."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou

from ..core.detections import Detections
from ..datasets.readers.annotations import Record
from ..datasets.records import labels_of, true_corners

CONFIDENT = 0.3
MATCHING_IOU = 0.5
BACKGROUND = -1


class Outcome(NamedTuple):
    """A miss has `BACKGROUND` as `found`, and a false alarm as `true`.

    Attributes:
        box: The true one, or else the false alarm.
        score: For a miss, that of the best box of its class on it.
        overlap: For a miss, its best IoU with a shown box of its class.
    """

    image: int
    true: int
    found: int
    box: list[float]
    score: float
    overlap: float = 0


def truth_of(record: Record) -> tuple[Tensor, Tensor, Tensor]:
    """Corners, labels, and flags for the difficult and crowd boxes."""
    ignored = torch.tensor([box['ignore_flag'] for box in record['instances']], dtype=torch.bool)
    return true_corners(record['instances']), torch.tensor(labels_of(record)).long(), ignored


def outcomes_of(image: int, record: Record, found: Detections) -> Iterator[Outcome]:
    """Boxes of the right class choose first, the surest of them first."""
    corners, labels, ignored = truth_of(record)
    found = found.select(found.scores.argsort(descending=True, stable=True))
    overlaps, same_class = box_iou(found.boxes, corners), found.labels[:, None] == labels
    shown, touches = found.scores >= CONFIDENT, overlaps >= MATCHING_IOU
    waiting, free = shown.clone(), ~ignored
    for allowed in (touches & same_class, touches & ~same_class):
        for row in (waiting & allowed.any(dim=1)).nonzero()[:, 0].tolist():
            best, column = (overlaps[row] * (allowed[row] & free)).max(dim=0)
            if best:
                waiting[row] = free[column] = False
                true, label = int(labels[column]), int(found.labels[row])
                yield Outcome(
                    image, true, label, corners[column].tolist(), float(found.scores[row])
                )
        waiting &= ~(touches & same_class & ignored).any(dim=1)
    for box, score, label in zip(*(each.tolist() for each in found.select(waiting)), strict=True):
        yield Outcome(image, BACKGROUND, label, box, score)
    for column in free.nonzero()[:, 0].tolist():
        own = same_class[:, column]
        score = max(found.scores[own & touches[:, column]].tolist(), default=0.0)
        overlap = max(overlaps[own & shown, column].tolist(), default=0.0)
        yield Outcome(
            image, int(labels[column]), BACKGROUND, corners[column].tolist(), score, overlap
        )
