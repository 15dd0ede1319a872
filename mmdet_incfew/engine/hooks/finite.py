from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...core import InputError


class FiniteHook(Hook):
    """Stops a run that has diverged, before it saves over a good checkpoint."""

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if outputs and 'loss' in outputs and not outputs['loss'].isfinite().all():
            raise _diverged('The loss is', runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        """The loss shows what the last update did only in the next iteration."""
        checks = [weight.isfinite().all() for weight in runner.model.parameters()]
        if not torch.stack(checks).all():
            raise _diverged('The weights are', runner)


def _diverged(what: str, runner: Runner) -> InputError:
    return InputError(
        f'{what} not finite at iteration {runner.iter + 1}. Earlier checkpoints in '
        f'{runner.work_dir} are kept. Try a lower optim_wrapper.optimizer.lr.'
    )
