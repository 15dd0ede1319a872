"""Imported by the configs of the distributed tests."""

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook


@HOOKS.register_module()
class SaveRankWeights(Hook):
    def after_train(self, runner):
        state = dict(runner.model.named_parameters())
        buffers = runner.model.named_buffers()
        state |= {key: value for key, value in buffers if 'templates' in key or '.scale.' in key}
        torch.save(
            {key: value.detach() for key, value in state.items()},
            f'{runner.work_dir}/rank{runner.rank}.pth',
        )
