from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import EMAHook, Hook
from mmengine.runner import Runner

from ...core import ClassList, InputError
from ...datasets.records import classes_of, first_true_boxes, records_of
from ...inference.roi_features import labelled_features, proposed_scores
from .detector import detector_of, image_pipeline_of

SCALE_IMAGES = 100


@HOOKS.register_module()
class TemplateHook(Hook):
    """Fits a `TemplateCalibrationRoIHead`'s templates and scale before each validation and save.

    They come from the true training boxes, seen through the test pipeline. `IncFewRunner` adds
    this hook by itself.

    Args:
        classes: The classes to calibrate. Defaults to all.
        max_boxes: The most boxes a class. `IncFewRunner` sets it to the number of shots.
    """

    priority = 'BELOW_NORMAL'  # After EMAHook has put in the weights that are validated or saved.

    def __init__(self, classes: Sequence[str] | str = (), max_boxes: int = 100) -> None:
        self.classes, self.max_boxes = ClassList(classes), max_boxes
        self._records: list[dict[str, Any]] | None = None

    def before_train(self, runner: Runner) -> None:
        if not hasattr(getattr(detector_of(runner), 'roi_head', None), 'templates'):
            raise InputError('TemplateHook needs a model with a TemplateCalibrationRoIHead.')
        self._pipeline = image_pipeline_of(runner)
        dataset = runner.train_dataloader.dataset
        known = classes_of(dataset)
        labels = [known.index(name) for name in self.classes or known]
        self._records = first_true_boxes(records_of(dataset), labels, self.max_boxes)

    def before_val_epoch(self, runner: Runner) -> None:
        if self._records is None:  # Not training: the checkpoint's templates hold.
            return
        model = detector_of(runner)
        if dist.is_main_process():
            self._rebuild(model)
        for buffer in _fitted(model).values():
            dist.broadcast(buffer)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        model = detector_of(runner)
        with _saved_weights(runner):
            self._rebuild(model)
            for key, value in _fitted(model).items():
                checkpoint['state_dict'][key] = value.to('cpu', copy=True)

    def _rebuild(self, model: BaseDetector) -> None:
        modes = {module: module.training for module in model.modules()}
        for module in modes:
            module.training = False
        records = self._records or []
        features, labels = labelled_features(model, self._pipeline, records)
        model.roi_head.templates.fit(features, labels)
        some = records[:: len(records) // SCALE_IMAGES + 1]
        if columns := list(zip(*proposed_scores(model, self._pipeline, some), strict=True)):
            model.roi_head.scale.fit(*map(torch.cat, columns), labels.unique())
        for module, training in modes.items():
            module.training = training


def _fitted(model: BaseDetector) -> dict[str, torch.Tensor]:
    parts = ('roi_head.templates.', 'roi_head.scale.')
    return {key: value for key, value in model.named_buffers() if key.startswith(parts)}


@contextmanager
def _saved_weights(runner: Runner) -> Iterator[None]:
    """With EMA, a checkpoint holds the averaged weights and not the live ones."""
    averagers = [hook for hook in runner.hooks if isinstance(hook, EMAHook)]
    for hook in averagers:
        hook._swap_ema_parameters()
    yield
    for hook in averagers:
        hook._swap_ema_parameters()
