"""The kinds of NMS, with the signatures of mmcv's kernels. `offset=1` counts both end pixels."""

import numpy as np
import torch
import torchvision
from torch import Tensor

from .precision import at_least_float32

NAIVE, LINEAR, GAUSSIAN = range(3)


def _corners(boxes: Tensor, offset: int) -> Tensor:
    boxes = at_least_float32(boxes)
    return torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1) if offset else boxes


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = _corners(boxes, offset)
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The IoU of one box with (N, 4) others. In a loop, NumPy costs far less a call than torch."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / (areas - shared).clip(min=np.finfo(shared.dtype).tiny)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    kept: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Returns the indices that stay, best first, and writes their boxes and scores to `kept`."""
    corners = _corners(boxes.detach(), offset).numpy()
    current = at_least_float32(scores.detach()).numpy().copy()
    left, order = np.arange(len(current)), []
    while len(left):
        best = left[current[left].argmax()]
        order.append(best)
        left = left[left != best]
        overlaps = _overlaps(corners[best], corners[left])
        if method == GAUSSIAN:
            current[left] *= np.exp(-(overlaps**2) / sigma)
        else:
            lowered = 1 - overlaps if method == LINEAR else 0
            current[left] *= np.where(overlaps >= iou_threshold, lowered, 1)
        left = left[current[left] >= min_score]
    indices = torch.tensor(order, dtype=torch.long)
    kept[: len(order), :4] = boxes[indices]
    kept[: len(order), 4] = torch.from_numpy(current)[indices]
    return indices


def nms_match(scored_boxes: Tensor, iou_threshold: float) -> list[list[int]]:
    """For (N, 5) boxes and scores: each box that NMS keeps, followed by those it suppresses."""
    rows = at_least_float32(scored_boxes).numpy()
    left, groups = np.argsort(-rows[:, 4], stable=True), []
    while len(left):
        best, left = left[0], left[1:]
        alike = _overlaps(rows[best, :4], rows[left, :4]) >= iou_threshold
        groups.append([int(best), *left[alike].tolist()])
        left = left[~alike]
    return groups
