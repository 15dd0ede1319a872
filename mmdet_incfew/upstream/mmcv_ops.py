"""mmcv-lite (all versions) has no `mmcv._ext`, so `import mmdet.models` fails.

A module of that name supplies NMS, RoIAlign and the focal loss from torchvision, with the
signatures that mmcv's Python calls. A compiled mmcv is left alone.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

MODULE = 'mmcv._ext'
AVERAGE_POOLING = 1


def _refuse(operation: str) -> NoReturn:
    raise NotImplementedError(f'{operation} needs a compiled mmcv; mmcv-lite is installed.')


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = _at_least_float32(boxes)
    if offset:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode != AVERAGE_POOLING:
        _refuse("RoIAlign with pool_mode='max'")
    features = _at_least_float32(features)
    size = (aligned_height, aligned_width)
    output.copy_(
        torchvision.ops.roi_align(
            features, rois.to(features.dtype), size, spatial_scale, sampling_ratio, aligned
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    grad_output = _at_least_float32(grad_output)
    geometry = (spatial_scale, aligned_height, aligned_width, *grad_input.shape, sampling_ratio)
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output, rois.to(grad_output.dtype), *geometry, aligned
        )
    )


def _focal_loss(
    logits: Tensor, labels: Tensor, class_weights: Tensor, gamma: float, alpha: float
) -> Tensor:
    if class_weights.numel():
        _refuse('The focal loss with class weights')
    logits = _at_least_float32(logits)
    targets = labels[:, None] == torch.arange(logits.size(1), device=labels.device)
    return torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weights: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, weights, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weights: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        loss = _focal_loss(logits, labels, weights, gamma, alpha).sum()
    grad_input.copy_(torch.autograd.grad(loss, logits)[0])


class _LiteOps(ModuleType):
    nms = staticmethod(nms)
    roi_align_forward = staticmethod(roi_align_forward)
    roi_align_backward = staticmethod(roi_align_backward)
    sigmoid_focal_loss_forward = staticmethod(sigmoid_focal_loss_forward)
    sigmoid_focal_loss_backward = staticmethod(sigmoid_focal_loss_backward)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        # mmcv checks at import that each of its ops exists.
        if name.startswith('__'):
            raise AttributeError(name)
        return lambda *args, **kwargs: _refuse(f"mmcv's op `{name}`")


def install() -> None:
    if find_spec(MODULE) is None:
        sys.modules[MODULE] = module = _LiteOps(MODULE)
        module.__spec__ = ModuleSpec(MODULE, None)
