from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import EMAHook, Hook
from mmengine.runner import Runner
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ...core import InputError
from ...core.freeze_stages import FreezeStage, matching
from .detector import detector_of


@HOOKS.register_module()
class FreezeScheduleHook(Hook):
    """Freezes and releases parts of the model in stages.

    Frozen weights, their normalisation statistics and their EMA copies stay bit-equal. What the
    model's own config freezes (`frozen_stages`, `norm_eval`) stays frozen throughout.

    Args:
        stages: Each is `dict(begin=N, freeze=PATTERNS, train=PATTERNS)`, and lasts until the next.
            `train` alone freezes everything else; neither freezes nothing. A pattern is a
            module's or parameter's name, with `*` for any text.
        by_epoch: Whether `begin` counts finished epochs or finished iterations.
    """

    def __init__(self, stages: Sequence[Mapping[str, Any]], by_epoch: bool = True) -> None:
        self.stages = [FreezeStage.from_config(stage) for stage in stages]
        begins = [stage.begin for stage in self.stages]
        if not begins or begins[0] < 0 or begins != sorted(set(begins)):
            raise InputError(f"Freeze stages need rising values of 'begin', not {begins}.")
        if begins[0] > 0:
            self.stages.insert(0, FreezeStage(0, (), ()))
        self.by_epoch = by_epoch
        self._stage: FreezeStage | None = None
        self._trainable: set[str] = set()
        self._frozen_norms: list[nn.Module] = []
        self._averaged: dict[EMAHook, dict[str, Any]] = {}

    def check(self, model: nn.Module) -> None:
        """Raises an `InputError` if a stage cannot do what it says to this model."""
        names, trainable = model.state_dict().keys(), _trainable_names(model)
        for stage in self.stages:
            for pattern in stage.train:
                if not matching([pattern], names) & trainable:
                    raise InputError(
                        f"{pattern!r} cannot train: the model's own config freezes it "
                        '(frozen_stages or requires_grad).'
                    )
            if trainable <= stage.frozen(names):
                raise InputError(f'The freeze stage from {stage.begin} leaves nothing to train.')

    def before_train(self, runner: Runner) -> None:
        # Nothing is frozen earlier, so that the optimizer holds every parameter it may ever need.
        model = detector_of(runner)
        self.check(model)
        self._trainable = _trainable_names(model)
        averagers = (hook for hook in runner.hooks if isinstance(hook, EMAHook))
        self._averaged = {hook: hook.ema_model.avg_parameters for hook in averagers}

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        progress = runner.epoch if self.by_epoch else runner.iter
        stage = next(stage for stage in reversed(self.stages) if stage.begin <= progress)
        if stage is not self._stage:
            self._enter(stage, runner)
        # The loop calls `model.train()` at each epoch and after each validation.
        for norm in self._frozen_norms:
            norm.training = False

    def _enter(self, stage: FreezeStage, runner: Runner) -> None:
        self._stage = stage
        model = detector_of(runner).train()
        frozen = stage.frozen(model.state_dict().keys())
        training = self._trainable - frozen
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name in training)
            if name not in training:
                parameter.grad = None  # Optimizers skip it only if it has no gradient at all.
        self._frozen_norms = [m for n, m in model.named_modules() if f'{n}.running_mean' in frozen]
        for hook, averaged in self._averaged.items():
            if hook.ema_model.steps == 0:  # The copy was taken before the weights were drawn.
                hook.ema_model.module.load_state_dict(model.state_dict())
            hook.ema_model.avg_parameters = {k: v for k, v in averaged.items() if k not in frozen}
        if isinstance(runner.model, DistributedDataParallel):
            # DDP synchronises only the parameters that were training when it wrapped the model.
            runner.model._remove_autograd_hooks()
            runner.model = runner.wrap_model(runner.cfg.get('model_wrapper_cfg'), model)
        sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
        runner.logger.info(
            f'Freeze stage from {"epoch" if self.by_epoch else "iteration"} {stage.begin}: '
            f'{sum(sizes[name] for name in training):,} of {sum(sizes.values()):,} weights train.'
        )


def _trainable_names(model: nn.Module) -> set[str]:
    model.train()  # Some backbones apply `frozen_stages` only here.
    return {name for name, parameter in model.named_parameters() if parameter.requires_grad}
