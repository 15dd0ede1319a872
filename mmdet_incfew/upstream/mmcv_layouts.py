"""Some of mmcv's layers (to 2.2) and their callers `view` maps, which channels-last ones refuse."""

from torch import nn


def takes_channels_last(model: nn.Module) -> bool:
    """Of mmcv's ops, only RoIAlign has been measured in that layout and in bfloat16."""
    kinds = (kind for layer in model.modules() for kind in type(layer).__mro__)
    return all(k.__name__ == 'RoIAlign' for k in kinds if k.__module__.startswith('mmcv.ops'))
