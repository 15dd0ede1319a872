"""Labels that look wrong or missing, by a model's detections."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

import torch
from torch.nn import functional
from torchvision.ops import box_iou

from ..branch.boxes import area, shared_area
from ..core.detections import Detections
from ..datasets.readers.annotations import Record
from .outcomes import BACKGROUND, CONFIDENT, MATCHING_IOU, Outcome, truth_of

MOST_SUSPECTS = 50
APART_IOU, INSIDE = 0.3, 0.6  # Past either, a detection belongs to a true box, however badly.


def find_suspects(
    records: Sequence[Record], detections: Sequence[Detections], judged: Collection[int]
) -> list[Outcome]:
    """Likeliest first. The `judged` classes are those that both the set and the model have."""
    wanted = torch.tensor(list(judged)).long()
    doubts = (
        each
        for image, (record, found) in enumerate(zip(records, detections, strict=True))
        for each in _doubts(image, record, found.select(torch.isin(found.labels, wanted)))
    )
    doubts = (each for each in doubts if each.true == BACKGROUND or each.true in judged)
    return heapq.nlargest(MOST_SUSPECTS, doubts, key=attrgetter('score'))


def _doubts(image: int, record: Record, found: Detections) -> Iterator[Outcome]:
    if not (found.scores >= CONFIDENT).any():
        return
    corners, labels, ignored = truth_of(record)
    overlaps, same_class = box_iou(found.boxes, corners), found.labels[:, None] == labels
    inside = shared_area(found.boxes[:, None], corners) > INSIDE * area(found.boxes)[:, None]
    alone = ~((overlaps > APART_IOU) | inside & same_class).any(dim=1) & (found.scores >= CONFIDENT)
    for box, score, label in zip(*(each.tolist() for each in found.select(alone)), strict=True):
        yield Outcome(image, BACKGROUND, label, box, score)
    touches = overlaps >= MATCHING_IOU
    explained = functional.pad(touches & same_class, (0, 1)).any(dim=1, keepdim=True)
    own = (found.scores[:, None] * (touches & same_class)).amax(dim=0)
    other, rows = (found.scores[:, None] * (touches & ~explained)).max(dim=0)
    for column in ((other - own >= CONFIDENT) & ~ignored).nonzero()[:, 0].tolist():
        true, label = int(labels[column]), int(found.labels[rows[column]])
        yield Outcome(image, true, label, corners[column].tolist(), float((other - own)[column]))
