from collections.abc import Sequence
from typing import Any

from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers import ChannelGate


@MODELS.register_module()
class AttentionFPN(FPN):
    """FPN with squeeze-and-excitation on its deepest inputs. It starts as the plain FPN.

    Args:
        num_gated: How many of the inputs in use are gated: C3 to C5 of a ResNet by default.
        reduction: How much narrower a gate's hidden layer is than its input.
    """

    def __init__(self, *args: Any, num_gated: int = 3, reduction: int = 16, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        end = self.backbone_end_level
        levels = range(max(self.start_level, end - num_gated), end)
        self.gates = nn.ModuleDict(
            {str(level): ChannelGate(self.in_channels[level], reduction) for level in levels}
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        gated = list(inputs)
        for level, gate in self.gates.items():
            gated[int(level)] = gate(inputs[int(level)])
        return super().forward(gated)
