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
from mmdet.structures.bbox import bbox_flip
from torch import Tensor

from ..core import InputError
from ..core.config_tree import Node, nodes_of_type, type_name
from .encoder import OWN
from .settings import Look, View
from .tiles import cut

KEY = 'step_images'
USUAL_KEYS = inspect.signature(PackDetInputs).parameters['meta_keys'].default
FLIPPED_AXES = dict(horizontal=[3], vertical=[2], diagonal=[2, 3])


@TRANSFORMS.register_module()
class KeepStepImages(BaseTransform):
    """Follows the loader. `PackDetInputs` must have 'step_images' among its `meta_keys`.

    Args:
        views: The `View` of each step's encoder.
    """

    def __init__(self, views: Sequence[Sequence[Any]]) -> None:
        self.views = [View(size, stride, tuple(tiles)) for size, stride, tiles in views]

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        pixels = np.ascontiguousarray(np.atleast_3d(results['img']), np.uint8)
        results[KEY] = {}
        for view in self.views:
            bgr, places = cut(torch.from_numpy(pixels).permute(2, 0, 1), view)
            results[KEY][tuple(view)] = bgr.expand(-1, 3, -1, -1).flip(1), places
        return results


def keep_step_images(pipeline: list[Node], added: Node) -> None:
    """Edits a test pipeline so that it carries what a model's steps look at."""
    looks = (Look(**step['look']) for step in added['steps'].values())
    views = sorted({tuple(look.view) for look in looks if look.encoder != OWN})
    pipeline[:] = [step for step in pipeline if type_name(step) != KeepStepImages.__name__]
    if views:
        pipeline.insert(1, dict(type=KeepStepImages.__name__, views=views))
    for pack in nodes_of_type(pipeline, 'PackDetInputs'):
        if views or 'meta_keys' in pack:
            others = (key for key in pack.get('meta_keys', USUAL_KEYS) if key != KEY)
            pack['meta_keys'] = (*others, *[KEY] * bool(views))


def step_images(samples: Sequence[DetDataSample], view: View) -> list[tuple[Tensor, Tensor]]:
    """Each image's (T, 3, size, size) RGB bytes and places, flipped as the base's input is."""
    if any(view not in sample.get(KEY, ()) for sample in samples):
        raise InputError(
            f"The test pipeline lacks dict(type='KeepStepImages', views=[{tuple(view)}]), or "
            f"{KEY!r} among its meta_keys. Use the config in the result's folder, or none."
        )
    found = []
    for sample in samples:
        tiles, places = sample.get(KEY)[view]
        if sample.get('flip'):
            direction = sample.flip_direction
            tiles, places = (
                tiles.flip(FLIPPED_AXES[direction]),
                bbox_flip(places, (1, 1), direction),
            )
        found.append((tiles, places))
    return found
