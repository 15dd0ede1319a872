import copy

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ...models.fast_inference import speed_up
from ...upstream.mmcv_strides import takes_channels_last


@HOOKS.register_module()
class ChannelsLastHook(Hook):
    """Trains in the memory layout that a GPU's mixed-precision convolutions use."""

    def before_train(self, runner: Runner) -> None:
        if takes_channels_last(runner.model):
            runner.model.to(memory_format=torch.channels_last)


class FastTestHook(Hook):
    """Tests a copy of the model, sped up as `detect` runs it."""

    priority = 'LOWEST'  # After EMAHook has put in the weights to test.

    def before_test_epoch(self, runner: Runner) -> None:
        self._model = runner.model
        bare = runner.model.module if is_model_wrapper(runner.model) else runner.model
        runner.model = speed_up(copy.deepcopy(bare).eval())

    def after_test(self, runner: Runner) -> None:
        runner.model = self._model
