"""One image's boxes, and how overlapping ones settle."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms, box_area, box_iou, clip_boxes_to_image

NMS_IOU, VOTE_IOU = 0.45, 0.62
SURE, SAME_OBJECT_IOU = 0.5, 0.5


class Detections(NamedTuple):
    """One image's (N, 4) corner boxes, (N,) scores and (N,) labels."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor

    def select(self, keep: Tensor) -> Detections:
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep])

    @classmethod
    def joined(cls, parts: Iterable[Detections]) -> Detections:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def clipped(boxes: Tensor, shape: Sequence[int]) -> Tensor:
    """To an image of this height and width. YOLO heads leave that undone."""
    return clip_boxes_to_image(boxes, (shape[0], shape[1]))


def voted(found: Detections) -> Detections:
    """NMS, best first, with each box moved to the mean of those like it. Scores are logits."""
    best = found.select(batched_nms(*found, NMS_IOU))
    alike = (box_iou(best.boxes, found.boxes) > VOTE_IOU) & (best.labels[:, None] == found.labels)
    votes = torch.where(alike, found.scores, -torch.inf).softmax(dim=1)
    return best._replace(boxes=votes @ found.boxes).select(alike.any(dim=1))


def share_in_better(boxes: Tensor, labels: Tensor) -> Tensor:
    """For boxes sorted best first: the largest share of each inside a better one of its class."""
    low = torch.maximum(boxes[:, None, :2], boxes[:, :2])
    high = torch.minimum(boxes[:, None, 2:], boxes[:, 2:])
    shares = (high - low).clamp(min=0).prod(dim=2) / box_area(boxes)[:, None].clamp(min=1e-12)
    return _row_maxima((shares * (labels[:, None] == labels)).tril(-1))


def claims(boxes: Tensor, rivals: Detections) -> Tensor:
    """For each box, the best score of a rival on the same object, or 0."""
    return _row_maxima((box_iou(boxes, rivals.boxes) > SAME_OBJECT_IOU) * rivals.scores)


def overruled(old: Detections, new: Detections, authority: Tensor | float = 1.0) -> Detections:
    """Older classes' scores are lowered where a sure box of a new class is on the same object.

    Args:
        authority: From 0 to 1, for each new box.
    """
    sure = new._replace(scores=new.scores * (new.scores > SURE) * authority)
    return old._replace(scores=old.scores * (1 - claims(old.boxes, sure)))


def _row_maxima(matrix: Tensor) -> Tensor:
    return functional.pad(matrix, (0, 1)).amax(dim=1)
