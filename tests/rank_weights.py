"""Imported by the configs of the distributed tests."""

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook


@HOOKS.register_module()
class SaveRankWeights(Hook):
    def after_train(self, runner):
        state = dict(runner.model.named_parameters())
        state |= {key: value for key, value in runner.model.named_buffers() if 'roi_head' in key}
        torch.save(
            {key: value.detach() for key, value in state.items()},
            f'{runner.work_dir}/rank{runner.rank}.pth',
        )
