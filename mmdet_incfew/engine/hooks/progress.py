from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich import progress


class ProgressHook(Hook):
    """One line with the share done, the time left and the loss."""

    def before_train(self, runner: Runner) -> None:
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.TextColumn('{task.fields[loss]}'),
            disable=not runner.max_iters,
        )
        self._task = self._bar.add_task(
            'Training', total=runner.max_iters, completed=runner.iter, loss=''
        )
        self._bar.start()

    def after_train_iter(self, runner: Runner, batch_idx: int, **kwargs: Any) -> None:
        loss = f'loss {runner.message_hub.get_scalar("train/loss").mean(20):.3g}'
        self._bar.update(self._task, advance=1, loss=loss)
        tenth = max(runner.max_iters // 10, 1)
        if not self._bar.console.is_terminal and self.every_n_train_iters(runner, tenth):
            # A log file gets no moving bar.
            left = (self._bar.tasks[0].time_remaining or 0) / 60
            done = f'Iteration {runner.iter + 1} of {runner.max_iters}'
            print(f'{done}, {loss}, {left:.1f} minutes left', flush=True)

    def stop(self) -> None:
        if hasattr(self, '_bar'):
            self._bar.stop()
