"""Pooling of (K, 5) RoIs, each an image's index and a box, with mmcv's signatures."""

import torch
import torchvision
from torch import Tensor
from torch.nn import functional
from torch.nn.modules.utils import _pair

from .precision import at_least_float32

Size = int | tuple[int, int]


def roi_align(
    maps: Tensor,
    rois: Tensor,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = 'avg',
    aligned: bool = True,
) -> Tensor:
    if pool_mode != 'avg':
        raise NotImplementedError(f'RoIAlign with pool_mode={pool_mode!r} needs a compiled mmcv.')
    exact = at_least_float32(maps)
    settings = _pair(output_size), spatial_scale, sampling_ratio, aligned
    return torchvision.ops.roi_align(exact, rois.to(exact.dtype), *settings).to(maps.dtype)


def deform_roi_pool(
    maps: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """RoIAlign whose bins move by `gamma` times (K, 2, rows, columns) shares of the RoI's sides."""
    if offset is None:
        return roi_align(maps, rois, output_size, spatial_scale, sampling_ratio)
    exact = at_least_float32(maps)
    rows, columns = _pair(output_size)
    starts, ends = (rois[:, 1:].to(exact.dtype) * spatial_scale - 0.5).chunk(2, dim=1)
    bins = (ends - starts) / ends.new_tensor([columns, rows])
    moves = gamma * (ends - starts)[:, None, None] * offset.permute(0, 2, 3, 1)
    corners = starts[:, None, None] + bins[:, None, None] * _grid(rows, columns, bins) + moves
    samples = torch.full_like(bins, sampling_ratio) if sampling_ratio > 0 else bins.ceil()
    kinds = torch.column_stack([rois[:, 0], samples]).long()
    pooled = exact.new_zeros(len(rois), maps.size(1), rows, columns)
    for image, across, down in kinds.unique(dim=0).tolist():
        if min(across, down) > 0:
            alike = (kinds == kinds.new_tensor([image, across, down])).all(dim=1)
            shares = (_grid(down, across, bins).flatten(0, 1) + 0.5) / samples[alike][0]
            points = corners[alike, :, :, None] + bins[alike, None, None, None] * shares
            pooled[alike] = _read_at(exact[image], points).mean(dim=-1).transpose(0, 1)
    return pooled.to(maps.dtype)


def _grid(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows, columns, 2): each cell's x and y."""
    x, y = (torch.arange(count, device=like.device, dtype=like.dtype) for count in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing='xy'), dim=-1)


def _read_at(single_map: Tensor, points: Tensor) -> Tensor:
    """(C, ...) values at (..., 2) points. As in RoIAlign, the edge reaches one cell further."""
    sides = points.new_tensor(single_map.shape[:0:-1])
    near = ((points >= -1) & (points <= sides)).all(dim=-1)
    grid = ((2 * points + 1) / sides - 1).view(1, 1, -1, 2)
    values = functional.grid_sample(single_map[None], grid, 'bilinear', 'border', False)
    return values.view(-1, *near.shape) * near
