"""Names a bad image now, before a worker meets it in the middle of a run."""

import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mmengine.dist import get_dist_info

from ..core import InputError
from ..inference.image_loading import resized_after_labelling
from .readers.annotations import Record, opened_image

# Other formats may need the user's own loader.
DECODED = ('.jpg', '.jpeg', '.png', '.bmp', '.webp')


def check_images(records: Iterable[Record]) -> None:
    """That they exist."""
    _check_paths([record['img_path'] for record in records])


def _check_paths(paths: Collection[str]) -> None:
    if missing := [path for path in paths if '://' not in path and not os.path.isfile(path)]:
        raise InputError(f'{len(missing)} of {len(paths)} images are missing, such as {missing[0]}')


def check_pixels(records: Iterable[Record]) -> None:
    """That they decode, at the size that they were labelled at. Ranks share the work."""
    shapes = {record['img_path']: record.get('labelled_shape') for record in records}
    _check_paths(shapes)
    ours = [path for path in shapes if '://' not in path and path.lower().endswith(DECODED)]
    rank, world_size = get_dist_info()
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda path: _fault(path, shapes[path]), ours[rank::world_size])
        faults = [fault for fault in found if fault]
    if faults:
        more = f' {len(faults) - 1} more images have a fault.' if faults[1:] else ''
        raise InputError(f'{faults[0]}{more}')


def _fault(path: str, labelled: tuple[int, int] | None) -> InputError | None:
    try:
        with opened_image(Path(path)) as image:
            if labelled and sorted(labelled) != sorted(image.size):
                return resized_after_labelling(path, image.size[::-1], labelled)
            image.draft('L', (1, 1))  # A JPEG then decodes at an eighth of its size.
            image.load()
    except InputError as error:
        return error
    return None
