"""A large image is seen whole, and in overlapping tiles of one or more sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .boxes import sides
from .proposals import Proposals
from .settings import View


class Tiles(NamedTuple):
    """A batch's T tiles, image after image, each image's whole first.

    Attributes:
        maps: (T, n, n, D).
        places: (T, 4) corners, in shares of the image's sides. None if no image is tiled.
        counts: How many each image has.
    """

    maps: Tensor
    places: Tensor | None
    counts: Sequence[int]


def resized_shapes(view: View, height: int, width: int) -> Iterator[tuple[int, int]]:
    """The image's size in the encoder's pixels: for the whole, then for each size of tile."""
    yield view.size, view.size
    for side in view.tiles:
        rows, columns = (
            max(round((length * view.size / side - view.size) / view.stride), 0)
            for length in (height, width)
        )
        if rows or columns:
            yield view.size + rows * view.stride, view.size + columns * view.stride


def cut(image: Tensor, view: View) -> tuple[Tensor, Tensor]:
    """A (C, H, W) image's (T, C, size, size) tiles, and their places."""
    tiles, places = [], []
    for shape in resized_shapes(view, *image.shape[1:]):
        resized = functional.interpolate(image[None], shape, mode='bilinear', antialias=True)[0]
        grid = resized.unfold(1, view.size, view.stride).unfold(2, view.size, view.stride)
        tiles.append(grid.flatten(1, 2).transpose(0, 1))
        corners = torch.cartesian_prod(*map(torch.arange, grid.shape[1:3])) * view.stride
        corners = torch.cat([corners, corners + view.size], dim=1) / torch.tensor(shape * 2)
        places.append(corners[:, [1, 0, 3, 2]])
    return torch.cat(tiles), torch.cat(places)


def into_tiles(boxes: Tensor, places: Tensor) -> Tensor:
    """(T or 1, N, 4) boxes in shares of the image, to shares of each tile."""
    return (boxes - places[:, None, :2].tile(2)) / sides(places)[:, None].tile(2)


def out_of_tiles(boxes: Tensor, places: Tensor) -> Tensor:
    return boxes * sides(places)[:, None].tile(2) + places[:, None, :2].tile(2)


def fit_in(boxes: Tensor) -> Tensor:
    """Flags for boxes in shares of a tile."""
    return ((boxes - 0.5).abs() <= 0.5 + 1e-3).all(dim=-1)


def proposals_in(proposals: Proposals, tiles: Tiles) -> Proposals:
    """Each tile gets those of its image that lie in it. The others become padding."""
    if tiles.places is None:
        return proposals
    boxes, scores, *others = (
        torch.cat([column[at].expand(n, *column.shape[1:]) for at, n in enumerate(tiles.counts)])
        for column in proposals
    )
    boxes = into_tiles(boxes, tiles.places)
    return Proposals(boxes.clamp(0, 1), torch.where(fit_in(boxes), scores, -1), *others)
