"""What every reader fills in, and the one place where boxes are checked."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core import ClassList, InputError
from ...core.class_list import check_name, name_key
from ...core.images import displayed_size
from ...core.limits import MOST_BOXES_AN_IMAGE, MOST_PIXELS, too_many_pixels
from .inventory import Inventory

Record = dict[str, Any]
SPECK = 2  # A box within this many pixels of the origin is more likely in shares of the image.
SPECKS = "dropped: a speck in the image's corner"
NO_AREA = 'dropped: a line or a point'


class Annotations:
    """Images and boxes in mmdet's record format.

    Attributes:
        records: One for each image. Labels index `classes`.
        changes: How many boxes were mended or dropped, by reason.
        files: Which are used, and why the others are not.
        notes: What else the user should know, in sentences.
        label_files: Each image's.
        without_size: The images whose labels state none.
    """

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.changes: Counter[str] = Counter()
        self.files = Inventory()
        self.notes: list[str] = []
        self.label_files: dict[str, str] = {}
        self.without_size: set[str] = set()
        self._names: list[str] = []
        self._labels: dict[str, int] = {}

    @property
    def classes(self) -> ClassList:
        return ClassList(self._names)

    def label(self, name: str) -> int:
        """The label of a class, which is added when first met."""
        label = self._labels.setdefault(name_key(name), len(self._names))
        if label == len(self._names):
            check_name(name)
            self._names.append(name)
        return label

    def add_image(self, image_id: int | str, path: str, width: float, height: float) -> Record:
        """A size of zero is read from the image."""
        if not (math.isfinite(width) and math.isfinite(height)):
            raise ValueError(f'an image has the size {width}x{height}')
        if min(width, height) <= 0:
            width, height = displayed_size(path)
            self.without_size.add(path)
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
        if x2 < SPECK and x1 != x2 and max(x1, y1, y2) < SPECK < min(width, height):
            self.changes[SPECKS] += 1
            return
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


def bounds(numbers: Sequence[float]) -> list[float]:
    """The corners around points given as x, y, x, y and so on."""
    xs, ys = numbers[::2], numbers[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def turned(corners: Sequence[float], degrees: float, oval: bool = False) -> Sequence[float]:
    """The upright box around one that is turned about its centre, or around the oval in it."""
    if not degrees:
        return corners
    x1, y1, x2, y2 = corners
    cosine, sine = (abs(f(math.radians(degrees))) for f in (math.cos, math.sin))
    a, b = (x2 - x1) / 2, (y2 - y1) / 2
    pairs = (a * cosine, b * sine), (a * sine, b * cosine)
    across, down = (math.hypot(*pair) if oval else sum(pair) for pair in pairs)
    x, y = x1 + a, y1 + b
    return [round(side, 2) for side in (x - across, y - down, x + across, y + down)]


def is_set(flag: object) -> bool:
    """Tools write flags as numbers, booleans or words, and `Unspecified` for none."""
    return str(flag).strip().lower() in ('1', '1.0', 'true', 'yes')
