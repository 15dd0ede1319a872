"""Compiled mmcv (to 2.2) reads a tensor's memory in order, whatever its strides.

On channels-last maps its ops give wrong values, and no error. RoIAlign is mended here, and a model
with any other op must stay out of that layout.
"""

from importlib import import_module
from typing import Any

from torch import Tensor, nn

from .mmcv_ops import MODULE


def takes_channels_last(model: nn.Module) -> bool:
    kinds = (kind for layer in model.modules() for kind in type(layer).__mro__)
    return all(k.__name__ == 'RoIAlign' for k in kinds if k.__module__.startswith('mmcv.ops'))


def install() -> None:
    ops: Any = import_module(MODULE)
    forward = ops.roi_align_forward

    def roi_align_forward(features: Tensor, rois: Tensor, *args: Any, **kwargs: Any) -> None:
        forward(features.contiguous(), rois.contiguous(), *args, **kwargs)

    ops.roi_align_forward = roi_align_forward
