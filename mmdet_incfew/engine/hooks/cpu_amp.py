from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from ...core.precision import has_bfloat16
from ...upstream.mmcv_layouts import takes_channels_last
from .detector import detector_of

Features = tuple[Tensor, ...]


@HOOKS.register_module()
class CpuAmpHook(Hook):
    """Mixed precision on a CPU: while training, the backbone and neck run in bfloat16.

    mmengine's AMP needs a GPU. Without one, `IncFewRunner` puts this hook in its place.
    """

    def before_train(self, runner: Runner) -> None:
        if not has_bfloat16('cpu'):
            runner.logger.info('This CPU has no bfloat16 instructions: training in float32.')
            return
        if not takes_channels_last(runner.model):
            runner.logger.info("This model's mmcv ops have no bfloat16: training in float32.")
            return
        runner.logger.info('Mixed precision on the CPU: backbone and neck train in bfloat16.')
        model = detector_of(runner)
        model.extract_feat = partial(_in_bfloat16, model, model.extract_feat)

    def after_train(self, runner: Runner) -> None:
        vars(detector_of(runner)).pop('extract_feat', None)


def _in_bfloat16(model: BaseDetector, extract: Callable[[Any], Features], inputs: Any) -> Features:
    if not model.training:
        return extract(inputs)
    if isinstance(inputs, Tensor):  # Not the cached maps of a frozen backbone.
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    with torch.autocast('cpu', torch.bfloat16):
        features = extract(inputs)
    return tuple(level.float() for level in features)
