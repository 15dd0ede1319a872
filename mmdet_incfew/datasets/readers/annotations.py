"""What every reader fills in, and the one place where boxes are checked."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from ...core import ClassList, InputError
from ...core.class_list import name_key
from ...core.limits import MOST_BOXES_AN_IMAGE, MOST_PIXELS, too_many_pixels

Record = dict[str, Any]
QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.


class Annotations:
    """Images and boxes in mmdet's record format.

    Attributes:
        records: One for each image. Labels index `classes`.
        changes: How many boxes were mended or dropped, by reason.
    """

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.changes: Counter[str] = Counter()
        self._names: list[str] = []
        self._labels: dict[str, int] = {}

    @property
    def classes(self) -> ClassList:
        return ClassList(self._names)

    def label(self, name: str) -> int:
        """The label of a class, which is added when first met."""
        label = self._labels.setdefault(name_key(name), len(self._names))
        if label == len(self._names):
            self._names.append(name)
        return label

    def add_image(self, image_id: int | str, path: str, width: float, height: float) -> Record:
        """A size of zero is read from the image."""
        if min(width, height) <= 0:
            width, height = image_size(Path(path))
        if width * height > MOST_PIXELS:
            raise too_many_pixels(path)
        width, height = round(width), round(height)
        record: Record = dict(
            img_id=image_id,
            img_path=path,
            width=width,
            height=height,
            labelled_shape=(height, width),
            instances=[],
        )
        self.records.append(record)
        return record

    def add_box(self, record: Record, corners: Sequence[float], label: int, ignore: bool) -> None:
        x1, y1, x2, y2 = corners
        width, height = record['width'], record['height']
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            if not all(map(math.isfinite, corners)):
                raise ValueError(f'a box has the corners {list(corners)}')
            swapped = x1 > x2 or y1 > y2
            x1, x2 = sorted(min(max(x, 0), width) for x in (x1, x2))
            y1, y2 = sorted(min(max(y, 0), height) for y in (y1, y2))
            if x1 == x2 or y1 == y2:
                self.changes['dropped: no area inside the image'] += 1
                return
            self.changes['corners put in order' if swapped else 'clipped to the image'] += 1
        if len(record['instances']) == MOST_BOXES_AN_IMAGE:
            raise InputError(
                f'{record["img_path"]} has over {MOST_BOXES_AN_IMAGE:,} boxes, which is the limit. '
                'Cut it into tiles.'
            )
        box = dict(bbox=[x1, y1, x2, y2], bbox_label=label, ignore_flag=int(ignore))
        record['instances'].append(box)


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_many_pixels(path)
            yield image
    except Image.DecompressionBombError:
        raise too_many_pixels(path) from None
    except (OSError, SyntaxError) as error:  # Pillow's word for a broken PNG.
        raise InputError(f'The image {path} is missing or damaged.') from error


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as the image is displayed, from its header."""
    with opened_image(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (image.height, image.width) if turned else image.size


def is_set(flag: object) -> bool:
    """Tools write flags as numbers, booleans or words, and `Unspecified` for none."""
    return str(flag).strip().lower() in ('1', '1.0', 'true', 'yes')
