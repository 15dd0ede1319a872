"""Which of the old model's boxes may join the true ones."""

import torch
from torch import Tensor
from torchvision import ops

OVERLAPS = {
    'iou': ops.box_iou,
    'giou': ops.generalized_box_iou,
    'diou': ops.distance_box_iou,
    'ciou': ops.complete_box_iou,
}


def has_area(boxes: Tensor) -> Tensor:
    """(N, 4) corner boxes to (N,) flags. False for inverted and NaN boxes too."""
    return (boxes[:, 2:] > boxes[:, :2]).all(dim=1)


def select_pseudo_boxes(predicted: Tensor, true: Tensor, overlap: str, threshold: float) -> Tensor:
    """Flags the predicted boxes whose overlap with every true box is at most `threshold`.

    Args:
        predicted: (N, 4) corners. Boxes without area are never kept.
        true: (M, 4) corners. With M = 0 nothing else is dropped.
        overlap: A key of `OVERLAPS`.

    Returns:
        (N,) flags.
    """
    keep = has_area(predicted)
    true = true[has_area(true)]
    if len(true) == 0 or len(predicted) == 0:
        return keep
    return keep & ~torch.any(OVERLAPS[overlap](predicted, true) > threshold, dim=1)
