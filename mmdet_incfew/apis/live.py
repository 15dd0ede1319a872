"""`Detector`: a model that is loaded once, for images in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from mmdet.structures import DetDataSample
from PIL import Image

from ..core import InputError
from ..core.images import from_pillow
from ..inference import Predictor
from ..inference.predictor import check_threshold
from .commands import Location, running

Picture = np.ndarray | Image.Image | str | Path


class Detector:
    """Runs any mmdet detector on arrays, PIL images or paths, or on a list of them.

    An array is (H, W, 3) bytes in OpenCV's order, **blue first**, as mmdet takes it, or (H, W)
    for grey. A result is a `DetDataSample`, whose `pred_instances` are on the CPU and in the
    image's pixels. Their labels index `classes`.

    Args:
        score_thr: Replaces the model's own threshold.
        config: The checkpoint's mmdet config, if it holds none.
        device: 'cpu', 'cuda' or 'cuda:N'. Defaults to the GPU, if there is one.
    """

    def __init__(
        self,
        checkpoint: Location,
        *,
        score_thr: float | None = None,
        config: Location | None = None,
        device: str | None = None,
    ) -> None:
        check_threshold(score_thr)
        with running(None, device):
            self._predictor = Predictor(checkpoint, config, score_thr, device=device)
            self.model, self.classes = self._predictor.model, self._predictor.classes.names
        self.dataset_meta = dict(classes=self.classes)  # As mmdet's visualizer takes it.

    @overload
    def __call__(self, images: Picture) -> DetDataSample: ...
    @overload
    def __call__(self, images: list[Any] | tuple[Any, ...]) -> list[DetDataSample]: ...
    def __call__(self, images: Any) -> Any:
        several = isinstance(images, list | tuple)
        given: Sequence[Picture] = images if several else [images]
        results = list(self._predictor.samples(map(_loadable, given)))
        return results if several else results[0]


def _loadable(image: Picture) -> np.ndarray | str:
    if isinstance(image, str | Path):
        return str(Path(image).expanduser())
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if not isinstance(image, np.ndarray):
        raise InputError(f'Expected an array, a PIL image or a path, not a {type(image).__name__}.')
    if (
        image.dtype != np.uint8
        or not image.size
        or image.ndim < 2
        or image.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise InputError(
            f'Expected an array of (height, width, 3) uint8, not {image.shape} {image.dtype}.'
        )
    pixels = np.atleast_3d(image)[..., :3]
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels)
