"""Reading a feature map inside boxes. Boxes are (N, 4) corners, in shares of the map's sides."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area

RING_REACH = 1.4


def box_means(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """(N, D) means of a (D, h, w) map, each cell weighted by how much of it a box covers."""
    height, width = feature_map.shape[1:]
    rows, columns = _coverage(boxes[:, 1::2], height), _coverage(boxes[:, 0::2], width)
    return (rows[:, :, None] * columns[:, None]).flatten(1) @ feature_map.flatten(1).T


def ring_means(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """(N, D) means just around the boxes. A ring outside the map fades to 0."""
    outer = enlarged(boxes, RING_REACH).clamp(0, 1)
    inside, whole = box_means(feature_map, torch.cat([boxes, outer])).chunk(2)
    area, whole_area = box_area(boxes)[:, None], box_area(outer)[:, None]
    return (whole * whole_area - inside * area) / (whole_area - 0.9 * area).clamp(min=1e-9)


def _coverage(spans: Tensor, cells: int) -> Tensor:
    starts = torch.arange(cells, device=spans.device)
    low, high = (spans * cells).split(1, dim=1)
    covered = (high.minimum(starts + 1) - low.maximum(starts)).clamp(min=1e-8)
    return covered / covered.sum(dim=1, keepdim=True)


def box_grids(maps: Tensor, boxes: Tensor, points: int) -> Tensor:
    """(N, D, points, points) samples, from one (1, D, h, w) map or from a map for each box.

    Samples outside the map are 0.
    """
    steps = (torch.arange(points, device=boxes.device) + 0.5) / points
    x, y = (torch.lerp(boxes[:, [axis]], boxes[:, [axis + 2]], steps) for axis in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1) * 2 - 1
    return functional.grid_sample(maps.expand(len(boxes), -1, -1, -1), grid, align_corners=False)


def box_sides(boxes: Tensor) -> Tensor:
    """(N, 4): width, height, width, height."""
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def enlarged(boxes: Tensor, factor: float) -> Tensor:
    return boxes + box_sides(boxes) * boxes.new_tensor([-1, -1, 1, 1]) * (factor - 1) / 2
