"""YOLO text labels, as Darknet, CVAT, labelImg, Roboflow and Ultralytics write them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...core import InputError
from ...core.files import read_text
from .annotations import Annotations, Record, bounds
from .image_finder import stem
from .yolo_names import Names

LARGEST_SHARE = 2  # A box may reach outside its image, but a larger number is in pixels.
IMAGE_FOLDER = re.compile(r'(.+[_ -])?(images|Images|JPEGImages)')
VISIBILITIES = {0, 1, 2}


def twin_folder(folder: str) -> str | None:
    """The same place under `labels` as this is under `images`."""
    parts = folder.split(os.sep)
    for depth in reversed(range(len(parts))):
        if match := IMAGE_FOLDER.fullmatch(parts[depth]):
            name = (match[1] or '') + ('Labels' if match[2] == 'Images' else 'labels')
            return os.sep.join([*parts[:depth], name, *parts[depth + 1 :]])
    return None


def label_places(image: str) -> list[str]:
    folder = os.path.dirname(image)
    return [os.path.join(f, f'{stem(image)}.txt') for f in (folder, twin_folder(folder)) if f]


def read_yolo(file: str, image: str, names: Names, into: Annotations) -> None:
    labels = names.labels(into)
    record = into.add_image(stem(image), image, 0, 0)
    for number, line in enumerate(read_text(Path(file)).splitlines(), start=1):
        try:
            if ',' in (row := line.partition('#')[0]):
                raise ValueError(f'{row!r} has commas. Use points in numbers, and spaces between.')
            if fields := row.split():
                _add_box([float(field) for field in fields], labels, names.keypoints, record, into)
        except ValueError as error:
            raise InputError(f'{file}, line {number}: {error}') from None


def _add_box(
    numbers: list[float], labels: dict[int, int], keypoints: int, record: Record, into: Annotations
) -> None:
    number, *shares = numbers
    if number not in labels:
        raise ValueError(f'class {number:g} is not among the {len(labels)} names, numbered from 0.')
    if len(shares) in (4, 5, 4 + keypoints) or _has_keypoints(shares):  # A fifth is a score.
        x, y, width, height = shares = shares[:4]
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(shares) >= 6 and len(shares) % 2 == 0 and not keypoints:  # A polygon.
        corners = bounds(shares)
        into.changes['taken around a polygon'] += 1
    else:
        raise ValueError('expected "class x y width height", a polygon, or keypoints.')
    if max(shares) > LARGEST_SHARE:
        raise ValueError('the numbers must be shares of the image, from 0 to 1, not pixels.')
    # Rounded, so that a box on the edge is not counted as clipped.
    sides = (record['width'], record['height']) * 2
    pixels = [round(share * side, 2) for share, side in zip(corners, sides, strict=True)]
    into.add_box(record, pixels, labels[int(number)], ignore=False)


def _has_keypoints(shares: Sequence[float]) -> bool:
    """For a pose set that came without its `kpt_shape`: each point's third number is a flag."""
    flags, points = set(shares[6::3]), [*shares[4::3], *shares[5::3]]
    if len(shares) % 3 != 1 or not flags <= VISIBILITIES:
        return False
    # Only a polygon along the image's edges could look like that.
    return 2 in flags or len(shares) % 2 == 1 or (min(shares[:4]) > 0 and max(points) < 1)
