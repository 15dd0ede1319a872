import copy
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner, TestLoop
from torch.utils.data import DataLoader

from ...inference.batches import predict_in_batches
from ...models.fast_inference import speed_up
from ...upstream.mmcv_layouts import takes_channels_last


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
        self._loader = runner.test_dataloader
        if _can_run_ahead(runner):
            runner.test_loop.dataloader = _RunAhead(self._loader, runner.model)

    def after_test(self, runner: Runner) -> None:
        runner.model, runner.test_loop.dataloader = self._model, self._loader


def _can_run_ahead(runner: Runner) -> bool:
    loop, loader, model = runner.test_loop, runner.test_dataloader, runner.model
    return (
        type(loop) is TestLoop
        and not loop.fp16
        and loader.batch_size == 1
        and isinstance(model, BaseDetector)
        and type(model).test_step is BaseDetector.test_step
        and not model.with_mask  # Masks would pile up.
    )


class _RunAhead:
    """A loader of single images that runs the model in batches, before the loop asks for it.

    Hooks and metrics still get one image at a time, in order.
    """

    def __init__(self, loader: DataLoader[Any], model: BaseDetector) -> None:
        self._loader, self._model = loader, model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        waiting: deque[dict[str, Any]] = deque()

        def samples() -> Iterator[dict[str, Any]]:
            for batch in self._loader:
                # What workers send holds shared memory and open files, which would run out.
                waiting.append(batch := copy.deepcopy(batch) if self._loader.num_workers else batch)
                yield {key: column[0] for key, column in batch.items()}

        for outputs in predict_in_batches(self._model, samples(), lambda result: [result]):
            self._model.test_step = lambda _, outputs=outputs: outputs
            yield waiting.popleft()
