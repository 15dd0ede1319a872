from collections.abc import Sequence
from typing import Any

from mmdet.models.backbones import MobileNetV2
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers import CBAM


def _attend(branch_end: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return branch_end.cbam(output)


@MODELS.register_module()
class CBAMMobileNetV2(MobileNetV2):
    """MobileNetV2 with CBAM on the branch of each residual block, before the sum.

    Args:
        cbam: Arguments for `CBAM`.
        cbam_stages: Which of `layer1` to `layer7` get it. Only 2 to 6 have residual blocks.
    """

    def __init__(
        self,
        cbam: dict[str, int] | None = None,
        cbam_stages: Sequence[int] = (2, 3, 4, 5, 6),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for stage in cbam_stages:
            for block in getattr(self, f'layer{stage}'):
                if block.with_res_shortcut:
                    self._append_cbam(block.linear_conv, cbam or {})

    @staticmethod
    def _append_cbam(branch_end: nn.Conv2d, cbam: dict[str, int]) -> None:
        # A hook, not a wrapper, so that the stock weights keep their names.
        branch_end.cbam = CBAM(branch_end.out_channels, **cbam)
        branch_end.register_forward_hook(_attend)
