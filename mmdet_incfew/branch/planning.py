"""A new step's settings, and its training images, from the labels alone."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import torch
from torchvision.ops import box_iou

from ..core import ClassList
from .loss import IGNORED, PADDING, Truth
from .settings import Joining, Look, Rivalry
from .tiles import resized_shapes

Record = Mapping[str, Any]
CELLS_A_BOX = 5  # Across a typical box of the smallest class, if it has the pixels.
FEWEST_CELLS_A_BOX, MOST_ENLARGED = 2, 2  # For which an image is enlarged, up to so many times.
FEWEST_CELLS, USUAL_CELLS, MOST_CELLS = 16, 20, 32
TILED_FROM, TILE_CELLS = 44, 24  # An image that needs more cells than the first is cut into tiles.
THOROUGH_ZOOM = 1.375
JOINED_A_BOX, FEWEST_JOINED, MOST_JOINED = 6, 600, 6000
PEAKS_A_BOX, FEWEST_PEAKS, MOST_PEAKS = 3, 100, 400
OVERLAPPING_SHARE, FEWEST_OVERLAPS = 0.05, 2  # Of the rarer class's boxes.
FEWEST_BACKGROUNDS = 200  # Images without a new class, or as many as there are with one.
HELD_SHARE, MOST_HELD, FEWEST_HELD = 0.1, 150, 5
COMMON = 20  # The images that a class must be in, for one of them to be held back.


class Lesson(NamedTuple):
    """An image, and its truth as a batch of one."""

    record: Record
    truth: Truth

    @classmethod
    def of(cls, record: Record, labels: Sequence[int], wanted: Sequence[int]) -> Lesson:
        """Args:
        labels: The step's. Boxes of those that are not `wanted` are ignored.
        """
        own = [box for box in record['instances'] if box['bbox_label'] in labels]
        local = [
            labels.index(box['bbox_label'])
            if box['bbox_label'] in wanted and not box['ignore_flag']
            else IGNORED
            for box in own
        ]
        # The last row is padding, so that an image without a box has a row too.
        corners = torch.tensor([[*(box['bbox'] for box in own), [0.0] * 4]], dtype=torch.float32)
        shares = (corners / torch.tensor([record['width'], record['height']] * 2)).clamp(0, 1)
        return cls(record, Truth(shares, torch.tensor([[*local, PADDING]])))

    @property
    def labels(self) -> list[int]:
        return [label for label in self.truth.labels[0].tolist() if label >= 0]


def lessons_of(
    records: Iterable[Record], labels: Sequence[int], wanted: Sequence[int], seed: int
) -> list[Lesson]:
    """Each image once, in an order in which any first few hold every class."""
    distinct = list({record['img_path']: record for record in reversed(list(records))}.values())
    random.Random(seed).shuffle(distinct)
    seen: Counter[int | None] = Counter()
    ranked = []
    for lesson in (Lesson.of(record, labels, wanted) for record in distinct):
        held: set[int | None] = set(lesson.labels) or {None}
        ranked.append((min(seen[label] for label in held), not lesson.labels, lesson))
        seen.update(held)
    backgrounds = max(len(ranked) - seen[None], FEWEST_BACKGROUNDS)
    ranked.sort(key=lambda row: row[:2])
    return [lesson for rank, empty, lesson in ranked if not empty or rank < backgrounds]


def count_boxes(lessons: Iterable[Lesson]) -> Counter[int]:
    return Counter(label for lesson in lessons for label in lesson.labels)


def hold_back(lessons: Sequence[Lesson]) -> tuple[list[Lesson], list[Lesson]]:
    """Those to train on, and those to fit the scores on. A rare class trains on all of its own."""
    images = Counter(label for lesson in lessons for label in set(lesson.labels))
    spare = [at for at, each in enumerate(lessons) if all(images[n] >= COMMON for n in each.labels)]
    held = set(spare[:: -max(round(1 / HELD_SHARE), math.ceil(len(spare) / MOST_HELD))])
    if sum(bool(lessons[at].labels) for at in held) < FEWEST_HELD:
        held.clear()
    kept = [each for at, each in enumerate(lessons) if at not in held]
    return kept, [lessons[at] for at in sorted(held)]


class Scale(NamedTuple):
    """A map's side, and those of its tiles in the image's pixels, largest first."""

    cells: int
    tiles: tuple[int, ...] = ()


def choose_scale(
    lessons: Sequence[Lesson], cell: int, largest_side: float | None = None, thorough: bool = False
) -> Scale:
    """Enough to resolve the smallest class, as far as the images have the pixels for it.

    Args:
        cell: Its side in the encoder's pixels.
        largest_side: Of the input, for maps that cannot be had of tiles.
    """
    zoom = THOROUGH_ZOOM if thorough else 1
    pixels = median(math.sqrt(each.record['width'] * each.record['height']) for each in lessons)
    by_class = _box_sides(lessons) or [[1.0]]
    usual = pixels * median(side for sides in by_class for side in sides)
    finest = min(max(usual / FEWEST_CELLS_A_BOX, cell / MOST_ENLARGED), cell)
    wanted = min(CELLS_A_BOX / max(min(map(median, by_class)), 1e-6), pixels / finest)
    if wanted > TILED_FROM and not largest_side:
        tiles = [TILE_CELLS * pixels / wanted / zoom]
        # A box that is longer than the overlap may be cut in every tile.
        longest = pixels * max(map(max, by_class))
        while longest > tiles[0] * Look.overlap and 3 * tiles[0] < pixels:
            tiles.insert(0, 2 * tiles[0])
        return Scale(TILE_CELLS, tuple(map(round, tiles)))
    cells = min(max(wanted, min(USUAL_CELLS, pixels / cell)), (largest_side or math.inf) / cell)
    cells = zoom * min(max(cells, FEWEST_CELLS), MOST_CELLS)
    return Scale(4 * round(cells / 4))  # In fours, so that more steps share a map.


def _box_sides(lessons: Iterable[Lesson]) -> list[list[float]]:
    """By class, in shares of the image's."""
    by_class = defaultdict(list)
    for lesson in lessons:
        boxes, labels = (column[0].tolist() for column in lesson.truth)
        for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
            by_class[label].append(math.sqrt((x2 - x1) * (y2 - y1)))
    return [sides for label, sides in by_class.items() if label >= 0]


def tiles_an_image(records: Sequence[Record], look: Look) -> float:
    """On average, with the whole as one."""
    if not look.tiles:
        return 1
    size, stride, _ = look.view
    shapes = (
        s for each in records for s in resized_shapes(look.view, each['height'], each['width'])
    )
    return sum(math.prod((n - size) // stride + 1 for n in shape) for shape in shapes) / len(
        records
    )


def choose_peaks(lessons: Sequence[Lesson]) -> int:
    return min(max(PEAKS_A_BOX * _busiest(lessons), FEWEST_PEAKS), MOST_PEAKS)


def choose_joining(lessons: Sequence[Lesson]) -> Joining:
    return Joining(min(max(JOINED_A_BOX * _busiest(lessons), FEWEST_JOINED), MOST_JOINED))


def _busiest(lessons: Sequence[Lesson]) -> int:
    return max(len(lesson.labels) for lesson in lessons)


def overlapping_classes(
    lessons: Sequence[Lesson], classes: ClassList, own: Sequence[int]
) -> tuple[tuple[str, ...], ...]:
    """Pairs with one of the `own` classes that the labels often give to one object."""
    boxes: Counter[int] = Counter()
    pairs: Counter[tuple[int, int]] = Counter()
    for instances in (lesson.record['instances'] for lesson in lessons):
        labels = [box['bbox_label'] for box in instances]
        boxes.update(labels)
        if len(set(labels)) > 1:
            corners = torch.tensor([box['bbox'] for box in instances], dtype=torch.float32)
            places = (box_iou(corners, corners) > Rivalry.iou).nonzero().tolist()
            pairs.update((labels[a], labels[b]) for a, b in places if labels[a] < labels[b])
    return tuple(
        (classes[a], classes[b])
        for (a, b), count in sorted(pairs.items())
        if (a in own or b in own)
        and count >= max(OVERLAPPING_SHARE * min(boxes[a], boxes[b]), FEWEST_OVERLAPS)
    )
