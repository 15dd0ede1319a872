from collections.abc import Sequence

import torch
from torch import Tensor

LOSS_WEIGHT = 0.05  # More keeps little more of the earlier classes, and holds back the new ones.
OBJECTNESS = 4  # An anchor's outputs: four for the box, this one, then the classes.


def yolo_distillation(student: Sequence[Tensor], teacher: Sequence[Tensor], anchors: int) -> Tensor:
    """A loss that holds a YOLOv3 head to what it said before it gained classes.

    It counts most where the teacher saw an object. Objectness may rise freely, for the new classes.

    Args:
        student, teacher: Each level's (N, anchors * outputs, h, w) raw map.
    """
    losses = []
    for ours, theirs in zip(student, teacher, strict=True):
        theirs = theirs.float().unflatten(1, (anchors, -1))
        errors = theirs - ours.float().unflatten(1, (anchors, -1))[:, :, : theirs.size(2)]
        box, objectness, classes = errors.tensor_split([OBJECTNESS, OBJECTNESS + 1], dim=2)
        weight = theirs[:, :, [OBJECTNESS]].sigmoid().sqrt()
        losses.append((weight * torch.cat([box, objectness.relu(), classes], dim=2).square()).sum())
    return LOSS_WEIGHT * torch.stack(losses).sum()
