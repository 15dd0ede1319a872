from typing import Any

from mmdet.models.backbones.darknet import Darknet, ResBlock
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers import CBAM


@MODELS.register_module()
class CBAMResBlock(ResBlock):
    """Darknet's residual block with CBAM on the branch, before the sum.

    Args:
        cbam: Arguments for `CBAM`.
    """

    def __init__(self, in_channels: int, cbam: dict[str, int] | None = None, **kwargs: Any) -> None:
        super().__init__(in_channels, **kwargs)
        self.cbam = CBAM(in_channels, **(cbam or {}))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.cbam(self.conv2(self.conv1(x)))


@MODELS.register_module()
class CBAMDarknet(Darknet):
    """Darknet made of `CBAMResBlock`s. A plain Darknet's weights keep their names.

    Args:
        cbam: Arguments for `CBAM`.
    """

    def __init__(self, cbam: dict[str, int] | None = None, **kwargs: Any) -> None:
        self._cbam_cfg = cbam
        super().__init__(**kwargs)

    def make_conv_res_block(
        self, in_channels: int, out_channels: int, res_repeat: int, **layer_cfg: Any
    ) -> nn.Sequential:
        stage = Darknet.make_conv_res_block(in_channels, out_channels, 0, **layer_cfg)
        for index in range(res_repeat):
            stage.add_module(f'res{index}', CBAMResBlock(out_channels, self._cbam_cfg, **layer_cfg))
        return stage
