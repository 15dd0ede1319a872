"""A half-trained step labels the images that the user has not."""

import torch

from ..core.detections import Detections
from .boxes import pairwise_iou
from .loss import IGNORED, PADDING, Truth
from .settings import Rivalry

TEACHER_SHARE = 0.25  # Of the iterations, which come before the labelling.
SURE, UNSURE = 0.4, 0.15  # Between these a box is neither an object nor background.


def guessed_truth(found: Detections) -> Truth:
    """From a step's boxes in one image, as a batch of one."""
    boxes, scores, labels = found.select(found.scores >= UNSURE)
    same_object = pairwise_iou(boxes[None], boxes[None])[0] > Rivalry.iou
    best = ~(same_object & (scores > scores[:, None])).any(dim=1)
    labels = torch.where(scores >= SURE, labels, IGNORED)[best]
    boxes = torch.cat([boxes[best], boxes.new_zeros(1, 4)])
    return Truth(boxes[None], torch.cat([labels, labels.new_full((1,), PADDING)])[None])


def labelling_point(iterations: int) -> int:
    return round(TEACHER_SHARE * iterations)
