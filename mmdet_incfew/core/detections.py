from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import clip_boxes_to_image

HIDDEN = -1.0  # The score of padding.


class Detections(NamedTuple):
    """One image's (N, 4) corner boxes, (N,) scores and (N,) labels, or a padded batch's."""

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
