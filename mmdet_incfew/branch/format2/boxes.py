"""One image's (N, 4) corner boxes: reading a (D, h, w) map inside them, and their overlaps."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms, box_area, box_iou

from ...core.detections import Detections
from .. import boxes as batched


def box_means(feature_map: Tensor, boxes: Tensor) -> Tensor:
    return batched.box_means(feature_map.permute(1, 2, 0)[None], boxes[None])[0]


def ring_means(feature_map: Tensor, boxes: Tensor, reach: float, fade: float) -> Tensor:
    return batched.ring_means(feature_map.permute(1, 2, 0)[None], boxes[None], reach, fade)[0]


def box_grids(maps: Tensor, boxes: Tensor, points: int, reach: float) -> Tensor:
    """(N, D * points * points), from one (1, D, h, w) map or from a map for each box."""
    maps = maps.expand(len(boxes), -1, -1, -1)
    return batched.box_grids(maps, boxes[:, None], points, reach).flatten(1)


def voted(found: Detections, nms_iou: float, vote_iou: float) -> Detections:
    """NMS, best first, with each box moved to the mean of those like it. Scores are logits."""
    best = found.select(batched_nms(*found, nms_iou))
    alike = (box_iou(best.boxes, found.boxes) > vote_iou) & (best.labels[:, None] == found.labels)
    votes = torch.where(alike, found.scores, -torch.inf).softmax(dim=1)
    return best._replace(boxes=votes @ found.boxes).select(alike.any(dim=1))


def share_in_better(boxes: Tensor, labels: Tensor) -> Tensor:
    """For boxes sorted best first: the largest share of each inside a better one of its class."""
    shares = batched.shared_area(boxes[:, None], boxes) / box_area(boxes)[:, None].clamp(min=1e-12)
    return _row_maxima((shares * (labels[:, None] == labels)).tril(-1))


def claims(boxes: Tensor, rivals: Detections, iou: float) -> Tensor:
    """For each box, the best score of a rival on the same object, or 0."""
    return _row_maxima((box_iou(boxes, rivals.boxes) > iou) * rivals.scores)


def _row_maxima(matrix: Tensor) -> Tensor:
    return functional.pad(matrix, (0, 1)).amax(dim=1)
