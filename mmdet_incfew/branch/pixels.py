"""Carries each image to the steps at their own sizes, beside the base's input."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from torch import Tensor
from torch.nn import functional

from ..core import InputError
from ..core.config_tree import Node, nodes_of_type, type_name

KEY = 'step_images'
USUAL_KEYS = inspect.signature(PackDetInputs).parameters['meta_keys'].default
FLIPPED_AXES = dict(horizontal=[2], vertical=[1], diagonal=[1, 2])


@TRANSFORMS.register_module()
class KeepStepImages(BaseTransform):
    """Follows the loader. `PackDetInputs` must have 'step_images' among its `meta_keys`.

    Args:
        sizes: The sides of the squares that the steps' encoders see.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = list(sizes)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        pixels = np.ascontiguousarray(np.atleast_3d(results['img']), np.uint8)
        bgr = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        squares = (
            functional.interpolate(bgr, n, mode='bilinear', antialias=True) for n in self.sizes
        )
        results[KEY] = {each.size(2): each[0].expand(3, -1, -1).flip(0) for each in squares}
        return results


def keep_step_images(pipeline: list[Node], sizes: Sequence[int]) -> None:
    """Edits a test pipeline so that it carries images of these sizes."""
    pipeline[:] = [step for step in pipeline if type_name(step) != KeepStepImages.__name__]
    if sizes:
        pipeline.insert(1, dict(type=KeepStepImages.__name__, sizes=sorted(sizes)))
        for pack in nodes_of_type(pipeline, 'PackDetInputs'):
            pack['meta_keys'] = tuple(dict.fromkeys([*pack.get('meta_keys', USUAL_KEYS), KEY]))


def step_images(samples: Sequence[DetDataSample], size: int, device: torch.device) -> Tensor:
    """(B, 3, size, size) RGB bytes, flipped as the base's input is."""
    if any(size not in sample.get(KEY, ()) for sample in samples):
        raise InputError(
            f"The test pipeline lacks dict(type='KeepStepImages', sizes=[{size}]), or {KEY!r} "
            "among its meta_keys. Use the config in the result's folder, or none."
        )
    images = [
        sample.get(KEY)[size].flip(
            FLIPPED_AXES[sample.flip_direction] if sample.get('flip') else []
        )
        for sample in samples
    ]
    return torch.stack(images).to(device, non_blocking=True)
