from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmdet.registry import TRANSFORMS

from ..core import InputError
from ..core.config_tree import type_name
from ..core.images import damaged, read_pixels

LOADING_KEYS = ('labelled_shape', 'labelled_as_stored')


@TRANSFORMS.register_module()
class LoadImageAsLabelled(LoadImageFromFile):
    """Loads an image the way up that it was labelled, and names a file that cannot be read.

    Some labelling tools obey a photo's EXIF rotation and some do not. The record's
    `labelled_shape` and `labelled_as_stored`, where it has them, tell which did. A record may
    hold its pixels already, as `img`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        path, labelled = results['img_path'], results.get('labelled_shape')
        if 'img' in results:
            self._take(results['img'], results)
        elif self.color_type != 'color' or self.backend_args or self.file_client_args:
            results = self._load_as_mmcv_does(results)
        else:
            pixels = read_pixels(path, results.get('labelled_as_stored', False))
            if labelled and pixels.shape[:2] != labelled:
                pixels = read_pixels(path, as_stored=True)
            self._take(pixels, results)
        if labelled and results['img_shape'] != labelled:
            raise resized_after_labelling(path, results['img_shape'], labelled)
        return results

    def _take(self, pixels: np.ndarray, results: dict[str, Any]) -> None:
        if self.color_type == 'grayscale':
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        results['img'] = pixels.astype(np.float32) if self.to_float32 else pixels
        results['img_shape'] = results['ori_shape'] = pixels.shape[:2]

    def _load_as_mmcv_does(self, results: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().transform(results)
        except Exception as error:  # OpenCV and mmcv raise their own types, and assertions.
            raise damaged(results['img_path']) from error


def resized_after_labelling(path: str, shape: Sequence[int], labelled: Sequence[int]) -> InputError:
    return InputError(
        f'{path} is {shape[1]}x{shape[0]}, but its annotation says {labelled[1]}x{labelled[0]}. '
        'Was it resized after labelling?'
    )


def loading_as_labelled(pipeline: Iterable[Any]) -> list[Any]:
    """The pipeline with `LoadImageAsLabelled` in place of the stock loader."""
    return [
        {**step, 'type': 'LoadImageAsLabelled'}
        if isinstance(step, dict) and type_name(step) == 'LoadImageFromFile'
        else step
        for step in pipeline
    ]
