"""mmcv (to 2.2) and mmdet round a thin image's short side to 0 pixels, and OpenCV then fails."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mmcv.image import geometric
from mmcv.transforms import processing
from mmdet.datasets.transforms import transforms

SCALERS = [
    (geometric, '_scale_size'),
    (processing, '_scale_size'),
    (transforms, '_scale_size'),
    (transforms, '_fixed_scale_size'),
]


def _at_least_a_pixel(scaled_size: Callable[..., tuple[int, int]]) -> Callable[..., Any]:
    return wraps(scaled_size)(lambda *args: tuple(max(side, 1) for side in scaled_size(*args)))


def install() -> None:
    for module, name in SCALERS:
        setattr(module, name, _at_least_a_pixel(getattr(module, name)))
