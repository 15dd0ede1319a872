import torch
import torchvision
from torch import Tensor

from .precision import at_least_float32


def sigmoid_focal_loss(
    logits: Tensor,
    labels: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    class_weights: Tensor | None = None,
    reduction: str = 'mean',
) -> Tensor:
    """For (N, C) logits and (N,) labels, of which C is the background. The mean is over N."""
    if class_weights is not None:
        raise NotImplementedError('The focal loss with class weights needs a compiled mmcv.')
    logits = at_least_float32(logits)
    targets = labels[:, None] == torch.arange(logits.size(1), device=labels.device)
    losses = torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)
    if reduction == 'none':
        return losses
    return losses.sum() / len(logits) if reduction == 'mean' else losses.sum()
