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


def select_pseudo_boxes(
    predicted: Tensor, true: Tensor, overlap: str, threshold: float, counts: Tensor | None = None
) -> Tensor:
    """Flags the predicted boxes whose overlap with every true box is at most `threshold`.

    Args:
        predicted: (N, 4) corners. Boxes without area are never kept.
        true: (M, 4) corners. With M = 0 nothing else is dropped.
        overlap: A key of `OVERLAPS`.
        counts: (I, 2) predicted and true boxes of each image, if they are of several in a row.

    Returns:
        (N,) flags.
    """
    per_image, true_per_image = (
        torch.tensor([[len(predicted), len(true)]]).T if counts is None else counts.T
    )
    rivals = true_per_image.repeat_interleave(per_image)
    ends = true_per_image.cumsum(0).repeat_interleave(per_image)
    ours = torch.repeat_interleave(rivals)
    theirs = torch.arange(len(ours)) + (ends - rivals.cumsum(0))[ours]
    keep = has_area(predicted)
    if len(ours):
        overlaps = torch.vmap(OVERLAPS[overlap])(predicted[ours, None], true[theirs, None])
        keep[ours[(overlaps.flatten() > threshold) & has_area(true)[theirs]]] = False
    return keep
