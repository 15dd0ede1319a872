"""Names a bad image now, before a worker meets it in the middle of a run."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from mmengine.dist import get_dist_info

from ..core import InputError
from ..core.files import digest
from ..core.images import opened_image, read_pixels, stored_size
from ..inference.image_loading import resized_after_labelling
from .readers.annotations import Record

# In another dataset's records, other formats may need the user's own loader.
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
    ours = [p for p in shapes if '://' not in p and (shapes[p] or p.lower().endswith(DECODED))]
    rank, world_size = get_dist_info()
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda path: _fault(path, shapes[path]), ours[rank::world_size])
        faults = [fault for fault in found if fault]
    if faults:
        more = f' {len(faults) - 1} more images have a fault.' if faults[1:] else ''
        raise InputError(f'{faults[0]}{more}')


def check_size(path: str, labelled: tuple[int, int] | None) -> None:
    """From the header alone."""
    width, height, _ = stored_size(path)
    if labelled and sorted(labelled) != sorted((width, height)):
        raise resized_after_labelling(path, (height, width), labelled)


def _fault(path: str, labelled: tuple[int, int] | None) -> InputError | None:
    try:
        check_size(path, labelled)
        try:
            with opened_image(path) as image:
                image.draft('L', (1, 1))  # A JPEG then decodes at an eighth of its size.
                image.load()
        except InputError:
            if not labelled:
                raise
            read_pixels(path)  # Our own loader forgives a little more.
    except InputError as error:
        return error
    return None


def shared_images(first: Iterable[Record], second: Iterable[Record]) -> tuple[set[str], set[str]]:
    """The paths in each whose image is in the other too, as the same file or as a copy."""
    by_size: dict[int, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, records in enumerate((first, second)):
        for path in (record['img_path'] for record in records if '://' not in record['img_path']):
            by_size[os.path.getsize(path)][side].add(path)
    ours, theirs = set[str](), set[str]()
    for left, right in by_size.values():
        if left == right:
            ours |= left
            theirs |= right
        elif left and right:
            contents = {path: digest(path) for path in left | right}
            both = {contents[path] for path in left} & {contents[path] for path in right}
            ours.update(path for path in left if contents[path] in both)
            theirs.update(path for path in right if contents[path] in both)
    return ours, theirs
