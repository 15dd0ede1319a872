"""Batches of (..., 4) corner boxes, and (B, h, w, D) maps read inside them.

Boxes on a map are in shares of its sides. torchvision's ops take no batches of pairs.
"""

import torch
from torch import Tensor
from torch.nn import functional


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(middles: Tensor, halves: Tensor | float) -> Tensor:
    return torch.cat([middles - halves, middles + halves], dim=-1)


def area(boxes: Tensor) -> Tensor:
    width, height = sides(boxes).relu().unbind(dim=-1)
    return width * height


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    """The two broadcast, as they do in `iou`."""
    width, height = (
        first[..., axis + 2].minimum(second[..., axis + 2])
        - first[..., axis].maximum(second[..., axis])
        for axis in (0, 1)
    )
    return width.relu() * height.relu()


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = shared_area(first, second)
    return shared / (area(first) + area(second) - shared).clamp(min=1e-9)


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, 4) and (B, M, 4) to (B, N, M)."""
    return iou(first[:, :, None], second[:, None])


def take(rows: Tensor, places: Tensor) -> Tensor:
    """(B, N, D) rows at (B, K) places."""
    return rows.gather(1, places[..., None].expand(-1, -1, rows.size(2)))


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(cells * cells, 2) x and y, row by row."""
    ticks = (torch.arange(cells, device=device) + 0.5) / cells
    return torch.stack(torch.meshgrid(ticks, ticks, indexing='xy'), dim=2).flatten(0, 1)


def box_means(maps: Tensor, boxes: Tensor) -> Tensor:
    """(B, N, D) means, each cell weighted by how much of it a box covers."""
    rows, columns = (_coverage(boxes[..., axis::2], maps.size(2 - axis)) for axis in (1, 0))
    return (rows[..., None] * columns[:, :, None]).flatten(2) @ maps.flatten(1, 2)


def ring_means(maps: Tensor, boxes: Tensor, reach: float, fade: float) -> Tensor:
    """(B, N, D) means between each box and one `reach` times as large.

    Args:
        fade: A little under 1, so that a ring outside the map fades to 0.
    """
    outer = around(centres(boxes), sides(boxes) * reach / 2).clamp(0, 1)
    inside, whole = box_means(maps, torch.cat([boxes, outer], dim=1)).chunk(2, dim=1)
    small, large = area(boxes)[..., None], area(outer)[..., None]
    return (whole * large - inside * small) / (large - fade * small).clamp(min=1e-9)


def box_grids(maps: Tensor, boxes: Tensor, points: int, reach: float) -> Tensor:
    """(B, D, N, points * points) samples of (B, D, h, w) maps, in boxes `reach` times as large.

    Samples outside the map are 0.
    """
    offsets = (cell_centres(points, boxes.device) - 0.5) * reach
    places = centres(boxes)[:, :, None] + sides(boxes)[:, :, None] * offsets
    return functional.grid_sample(maps, 2 * places - 1, align_corners=False)


def _coverage(spans: Tensor, cells: int) -> Tensor:
    starts = torch.arange(cells, device=spans.device)
    low, high = (spans * cells).split(1, dim=-1)
    covered = (high.minimum(starts + 1) - low.maximum(starts)).clamp(min=1e-8)
    return covered / covered.sum(dim=-1, keepdim=True)
