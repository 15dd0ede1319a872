"""Augmentation: of images, before they are encoded, and of their maps, in every iteration."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .boxes import area, cell_centres, centres, sides
from .head import in_training_quickly
from .loss import PADDING, Truth
from .planning import Lesson

IMAGE_SPANS, MAP_SPANS = (0.6, 1.6), (0.7, 1.5)
STRETCH, OVERHANG = 0.14, 0.1
LEAST_LEFT = 0.3  # Of a box's area, for it to count.
DROPPED_CHANNELS = 0.1
MIRRORED, MORE_VIEWS, MOST_AN_IMAGE = 16, 100, 20
THOROUGH_REPEATS = 3
GREY = (114, 114, 114)


class Windows(NamedTuple):
    """(B, 2) half sides, negative for a mirror image, and centres. An image runs from -1 to 1."""

    spans: Tensor
    shifts: Tensor

    @classmethod
    def drawn(cls, uniform: Tensor, spans: tuple[float, float]) -> Windows:
        """From (B, 5) draws between 0 and 1."""
        zoom, stretch, place = (2 * uniform - 1).split([1, 2, 2], dim=1)
        low, high = map(math.log, spans)
        halves = ((low + high + zoom * (high - low)) / 2 + STRETCH * stretch).exp()
        return cls(halves, place * ((1 - halves).abs() + OVERHANG))

    @classmethod
    def at(cls, places: Tensor) -> Windows:
        """From (B, 4) corners in shares of the image's sides."""
        return cls(sides(places), 2 * centres(places) - 1)

    def truth(self, truth: Truth) -> Truth:
        spans, shifts = (each[:, None, None] for each in self)
        corners = ((2 * truth.boxes.unflatten(2, (2, 2)) - 1 - shifts) / spans + 1) / 2
        whole = torch.cat([corners.amin(dim=2), corners.amax(dim=2)], dim=2)
        cut = whole.clamp(0, 1)
        return Truth(cut, truth.labels.masked_fill(area(cut) <= LEAST_LEFT * area(whole), PADDING))

    def maps(self, maps: Tensor) -> Tensor:
        """(B, n, n, D), with 0 outside them."""
        places = 2 * cell_centres(maps.size(1), maps.device) - 1
        grid = (places * self.spans[:, None] + self.shifts[:, None]).unflatten(1, maps.shape[1:3])
        warped = functional.grid_sample(maps.permute(0, 3, 1, 2), grid, align_corners=False)
        return warped.permute(0, 2, 3, 1).contiguous()

    def image(self, pixels: np.ndarray) -> np.ndarray:
        """Through the first window, at the same size."""
        size, spans, shifts = np.array(pixels.shape[1::-1]), *(each[0].numpy() for each in self)
        matrix = np.column_stack([np.diag(spans), (size * (1 - spans + shifts) + spans - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, matrix, size.tolist(), flags=flags, borderValue=GREY)


MIRROR = Windows(torch.tensor([[-1.0, 1.0]]), torch.zeros(1, 2))


def repeats_for(cheap_encoder: bool, thorough: bool) -> int:
    return THOROUGH_REPEATS if thorough else int(cheap_encoder)


def count_views(images: int, repeats: int, tiles: float = 1) -> int:
    """The images themselves included.

    Args:
        repeats: How many more there are of each image.
        tiles: Of an image. The more it has, the less it needs other views.
    """
    extra = min(images, MIRRORED) + min(MOST_AN_IMAGE * images, MORE_VIEWS)
    return (1 + repeats) * images + math.ceil(extra / math.sqrt(tiles))


def more_views(
    lessons: Sequence[Lesson], count: int, seed: int
) -> tuple[list[Lesson], list[Lesson]]:
    """The first few images mirrored, which are always needed, and others through random windows."""
    count = max(count, 1)
    mirrored = [_through(lesson, MIRROR) for lesson in lessons[: min(count, MIRRORED)]]
    draws = torch.rand(count - len(mirrored), 1, 6, generator=torch.Generator().manual_seed(seed))
    others = []
    for lesson, uniform in zip(cycle(lessons), draws):
        spans, shifts = Windows.drawn(uniform[:, :5], IMAGE_SPANS)
        spans = spans * MIRROR.spans if uniform[0, 5] < 0.5 else spans
        others.append(_through(lesson, Windows(spans, shifts)))
    return mirrored, others


def _through(lesson: Lesson, window: Windows) -> Lesson:
    return Lesson({**lesson.record, 'window': window}, window.truth(lesson.truth))


def through_window(results: dict[str, Any]) -> dict[str, Any]:
    """A pipeline step, for a record that may name a `window`."""
    if window := results.get('window'):
        results['img'] = window.image(results['img'])
    return results


def shaken(project: nn.Module, maps: Tensor, truth: Truth) -> tuple[Tensor, Truth]:
    """Drops channels, projects the maps, and then warps them, which costs less in that order."""
    kept = torch.rand_like(maps[:, :1, :1]) > DROPPED_CHANNELS
    windows = Windows.drawn(torch.rand(len(maps), 5, device=maps.device), MAP_SPANS)
    projected = in_training_quickly(project, maps * (kept / (1 - DROPPED_CHANNELS)))
    return windows.maps(projected), windows.truth(truth)
