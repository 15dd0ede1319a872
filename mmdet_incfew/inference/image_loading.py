from collections.abc import Iterable, Sequence
from typing import Any

from mmcv.transforms import LoadImageFromFile
from mmdet.registry import TRANSFORMS

from ..core import InputError
from ..core.config_tree import type_name


@TRANSFORMS.register_module()
class LoadImageAsLabelled(LoadImageFromFile):
    """Loads an image the way up that it was labelled, and names a file that cannot be read.

    Some labelling tools obey a photo's EXIF rotation and some do not. The record's
    `labelled_shape`, where it has one, tells which did.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._unrotated = LoadImageFromFile(**{**kwargs, 'color_type': 'color_ignore_orientation'})

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        path, labelled = results['img_path'], results.get('labelled_shape')
        try:
            results = super().transform(results)
        except Exception as error:  # OpenCV and mmcv raise their own types, and assertions.
            raise InputError(f'The image {path} is missing or damaged.') from error
        if labelled and results['img_shape'] != labelled:
            results = self._unrotated.transform(results)
            if results['img_shape'] != labelled:
                raise resized_after_labelling(path, results['img_shape'], labelled)
        return results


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
