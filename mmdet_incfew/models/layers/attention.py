"""Attention gates that start as the identity, so that they can join a trained network.

A gate is 2 * sigmoid(z), and the layer that makes z starts at zero. The weights are bare
parameters because a backbone's `init_cfg` would draw any Conv2d or Linear inside it afresh.
"""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ...core import InputError


def _gate(logits: Tensor) -> Tensor:
    return 2 * logits.sigmoid()


class ChannelGate(nn.Module):
    """Squeeze and excitation; `with_max` adds CBAM's max pooling through the same MLP."""

    starts_neutral = True

    def __init__(self, channels: int, reduction: int = 16, with_max: bool = False) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.with_max = with_max
        self.squeeze = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(hidden, channels)))
        self.excite = nn.Parameter(torch.zeros(channels, hidden))

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, H, W) to the same shape."""
        pooled = [features.mean(dim=(2, 3))]
        if self.with_max:
            pooled.append(features.amax(dim=(2, 3)))
        # The second layer is linear, so the two paths can be summed before it.
        hidden = functional.linear(torch.stack(pooled), self.squeeze).relu().sum(dim=0)
        return features * _gate(functional.linear(hidden, self.excite)[:, :, None, None])


@MODELS.register_module()
class CBAM(nn.Module):
    """Convolutional block attention (Woo et al., 2018): a channel gate, then a spatial one."""

    _abbr_ = 'cbam'  # Its name in a ResNet block.
    starts_neutral = True

    def __init__(self, in_channels: int, reduction: int = 16, kernel_size: int = 7) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise InputError(f"CBAM's kernel_size must be odd, not {kernel_size}.")
        self.channel = ChannelGate(in_channels, reduction, with_max=True)
        self.spatial = nn.Parameter(torch.zeros(1, 2, kernel_size, kernel_size))

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, H, W) to the same shape."""
        features = self.channel(features)
        # `amax`, since `max` also finds the indices, and takes ten times as long on a CPU.
        pooled = torch.stack([features.mean(dim=1), features.amax(dim=1)], dim=1)
        gate = _gate(functional.conv2d(pooled, self.spatial, padding='same'))
        return features * gate if torch.is_grad_enabled() else features.mul_(gate)
