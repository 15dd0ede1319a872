"""Makes a detector faster, for inference alone: its weights no longer fit a checkpoint."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from mmcv.cnn import ConvModule, fuse_conv_bn
from mmdet.models import BaseDetector
from mmdet.models.backbones import ResNet
from mmdet.models.dense_heads import (
    ATSSHead,
    FCOSHead,
    RetinaHead,
    RPNHead,
    RTMDetSepBNHead,
    YOLOV3Head,
)
from mmdet.models.roi_heads import ConvFCBBoxHead
from torch import Tensor, nn

from ..core.precision import has_bfloat16
from ..upstream.mmcv_layouts import takes_channels_last
from .layers.roi_align import gather_rois


def speed_up(model: BaseDetector) -> BaseDetector:
    """Folds batch norms, and on a device with bfloat16 runs all but the last layers in it."""
    device = next(model.parameters()).device.type
    if device == 'cpu':
        gather_rois(model)
    if not takes_channels_last(model):
        return model
    detectors = [module for module in model.modules() if isinstance(module, BaseDetector)]
    trunks: list[Any] = [
        getattr(each, name, None) for each in detectors for name in ('backbone', 'neck')
    ]
    for part in filter(_has_weights, (*trunks, *_hidden_layers(model))):
        _fold_norms(part)
        convolutions = (layer for layer in part.modules() if isinstance(layer, nn.Conv2d))
        for layer in convolutions:
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        if has_bfloat16(device):
            _run_in_bfloat16(part, device)
    return model


def _hidden_layers(model: Any) -> Iterator[nn.Module]:
    """Those of the heads that are known to need no more precision."""
    for head in model.modules():
        if isinstance(head, YOLOV3Head):
            yield from head.convs_bridge
        elif isinstance(head, RPNHead):
            yield head.rpn_conv
        elif type(head) in (RetinaHead, FCOSHead, ATSSHead, RTMDetSepBNHead):
            towers = (*head.cls_convs.modules(), *head.reg_convs.modules())
            yield from (layer for layer in towers if isinstance(layer, ConvModule))
        elif isinstance(head, ConvFCBBoxHead):
            yield from head.shared_fcs


def _has_weights(part: Any) -> bool:
    return isinstance(part, nn.Module) and next(part.parameters(), None) is not None


def _fold_norms(part: nn.Module) -> None:
    """mmcv pairs layers by the order in which they were made, which holds for these."""
    for block in list(part.modules()):
        if isinstance(block, ConvModule):
            plain = type(block.conv) is nn.Conv2d and not block.with_spectral_norm
            foldable = plain and block.order[:2] == ('conv', 'norm')
            if foldable:  # RTMDet's levels share a convolution, each with a norm of its own.
                block.conv = copy.deepcopy(block.conv)
        else:
            foldable = type(block) is ResNet and not (block.conv_cfg or block.plugins)
        if foldable:
            fuse_conv_bn(block)


class _InBfloat16:
    """A module's `forward`, with float32 outputs."""

    def __init__(self, module: nn.Module, device: str) -> None:
        self.module, self.device = module, device

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(self.device, torch.bfloat16):
            return _float32(type(self.module).forward(self.module, *args, **kwargs))


def _run_in_bfloat16(part: nn.Module, device: str) -> None:
    for layer in part.modules():
        if type(layer) in (nn.Conv2d, nn.Linear):  # Or else autocast converts them for each batch.
            layer.bfloat16()
    part.forward = _InBfloat16(part, device)


def _float32(outputs: Any) -> Any:
    if isinstance(outputs, list | tuple):
        return type(outputs)(map(_float32, outputs))
    return outputs.float() if isinstance(outputs, Tensor) else outputs
