"""mmcv-lite (all versions) has no `mmcv._ext`, so `import mmdet.models` fails.

A module of that name lets the import through, and the ops that mmdet's detectors call come from
torchvision or plain torch. Autograd differentiates them, so they replace mmcv's functions whole.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from . import convolutions, focal_loss, pooling, suppression

MODULE = 'mmcv._ext'
# By the module of `mmcv.ops` that defines and calls each.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    'carafe': convolutions.carafe,
    'deform_conv': convolutions.deform_conv2d,
    'deform_roi_pool': pooling.deform_roi_pool,
    'focal_loss': focal_loss.sigmoid_focal_loss,
    'masked_conv': convolutions.masked_conv2d,
    'modulated_deform_conv': convolutions.modulated_deform_conv2d,
    'roi_align': pooling.roi_align,
}


def _refuse(name: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(f"mmcv's op `{name}` needs a compiled mmcv; mmcv-lite lacks it.")


class _Kernels(ModuleType):
    nms = staticmethod(suppression.nms)
    nms_match = staticmethod(suppression.nms_match)
    softnms = staticmethod(suppression.softnms)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        # mmcv checks at import that each of its ops exists.
        if name.startswith('__'):
            raise AttributeError(name)
        return partial(_refuse, name)


def install() -> None:
    sys.modules[MODULE] = kernels = _Kernels(MODULE)
    kernels.__spec__ = ModuleSpec(MODULE, None)
    ops = import_module('mmcv.ops')
    for name, function in FUNCTIONS.items():
        for owner in (ops, import_module(f'mmcv.ops.{name}')):
            setattr(owner, function.__name__, function)
    # It has a version in plain torch, which it takes only where it sees no CUDA.
    attention: Any = import_module('mmcv.ops.multi_scale_deform_attn')
    attention.IS_CUDA_AVAILABLE = False
