"""One image's (D, h, w) map, as the old steps read it."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.config import ConfigDict
from torch import Tensor
from torch.nn import functional

from ..encoder import TimmEncoder


def own_map(maps: Sequence[Tensor], filled: Sequence[float], numbers: ConfigDict) -> Tensor:
    """Joins a backbone's last two (C, h, w) maps.

    Args:
        filled: The shares of their height and width that are image and not padding.
    """
    finer, coarse = maps[-2:][0].float(), maps[-1].float()
    coarse = functional.interpolate(coarse[None], finer.shape[1:], mode='bilinear')[0]
    height, width = (
        max(round(n * share), 1) for n, share in zip(finer.shape[1:], filled, strict=True)
    )
    coarse, finer = (functional.normalize(m[:, :height, :width], dim=0) for m in (coarse, finer))
    joined = torch.cat([coarse, numbers.finer_map_weight * finer])
    if (excess := max(height, width) / numbers.most_own_cells) > 1:
        size = (max(round(height / excess), 1), max(round(width / excess), 1))
        joined = functional.adaptive_avg_pool2d(joined, size)
    return joined


def encoded_map(
    encoder: TimmEncoder, pixels: Tensor, preprocessor: Any, numbers: ConfigDict
) -> Tensor:
    """Of the (3, H, W) unpadded part of the base's input."""
    if preprocessor._enable_normalize:
        pixels = pixels * preprocessor.std + preprocessor.mean
    rgb = pixels if preprocessor._channel_conversion else pixels.flip(0)
    long_side, (shortest, longest) = max(rgb.shape[1:]), numbers.input_sides
    scale = -(-min(max(long_side, shortest), longest) // encoder.stride) / long_side
    size = [max(round(side * scale), 1) * encoder.stride for side in rgb.shape[1:]]
    image = functional.interpolate(rgb[None] / 255, size, mode='bilinear', antialias=True)
    return encoder.read(image, [len(encoder.widths) - 1])[0][0]
