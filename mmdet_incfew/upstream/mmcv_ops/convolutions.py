"""Deformable and masked convolutions and CARAFE, with the signatures of mmcv's functions."""

from itertools import product

import torch
import torchvision
from torch import Tensor
from torch.nn import functional
from torch.nn.modules.utils import _pair

from .precision import at_least_float32

Size = int | tuple[int, int]


def deform_conv2d(
    maps: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """Both kinds of group follow from the shapes. mmcv allows no bias here."""
    return modulated_deform_conv2d(maps, offset, None, weight, None, stride, padding, dilation)


def modulated_deform_conv2d(
    maps: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """The result has the type of `offset`, which is how mmcv follows autocast."""
    geometry = [_pair(each) for each in (stride, padding, dilation)]
    axes = zip(maps.shape[2:], weight.shape[2:], *geometry, strict=True)
    size = [(side + 2 * p - d * (k - 1) - 1) // s + 1 for side, k, s, p, d in axes]
    maps = at_least_float32(maps)
    with torch.autocast(maps.device.type, enabled=False):
        return torchvision.ops.deform_conv2d(
            maps,
            _as_read(offset, size).to(maps.dtype),
            weight.to(maps.dtype),
            None if bias is None else bias.to(maps.dtype),
            *geometry,
            mask=None if mask is None else _as_read(mask, size).to(maps.dtype),
        ).to(offset.dtype)


def _as_read(field: Tensor, size: list[int]) -> Tensor:
    """mmcv reads the start of each image's memory as a field of the output's size.

    DyHead passes larger fields, and its published weights were trained on that reading.
    """
    channels = field.size(1)
    return field.flatten(1)[:, : channels * size[0] * size[1]].unflatten(1, (channels, *size))


def masked_conv2d(
    maps: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """A convolution that is 0 outside the (1, H, W) mask."""
    return functional.conv2d(maps, weight, bias, stride, padding).masked_fill(mask <= 0, 0)


def carafe(maps: Tensor, kernels: Tensor, kernel_size: int, groups: int, scale: int) -> Tensor:
    """Upsamples (N, C, H, W) maps, with a kernel for each output cell and group of channels.

    Args:
        kernels: (N, groups * kernel_size**2, scale * H, scale * W).
    """
    count, channels, height, width = maps.shape
    padded = functional.pad(maps, [kernel_size // 2] * 4).unflatten(1, (groups, -1))
    taps = kernels.reshape(count, groups, 1, kernel_size**2, height, scale, width, scale).unbind(3)
    result = maps.new_zeros(())
    # A tap at a time, since all at once would take `kernel_size**2` times the result's memory.
    for (y, x), tap in zip(product(range(kernel_size), repeat=2), taps, strict=True):
        result = result.addcmul(padded[..., y : y + height, None, x : x + width, None], tap)
    return result.reshape(count, channels, scale * height, scale * width)
