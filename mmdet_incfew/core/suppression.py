import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from .detections import HIDDEN, Detections


def best_rows(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Exactly `count` of (N,) scores, best first, and their rows. Padding scores `HIDDEN`."""
    values, rows = functional.pad(scores, (0, count), value=HIDDEN).topk(count)
    return values, torch.where(values > HIDDEN, rows, 0)


def survivors(found: Detections, iou: float, count: int) -> tuple[Tensor, Tensor]:
    """`best_rows` after NMS within each label. The shapes are fixed, as an export needs."""
    boxes, scores, labels = found
    rows = (scores > HIDDEN).nonzero()[:, 0]
    apart = boxes + labels[:, None] * (boxes.max() - boxes.min() + 1)
    kept = rows[nms(apart[rows], scores[rows], iou)]
    return best_rows(torch.full_like(scores, HIDDEN).scatter(0, kept, scores[kept]), count)
