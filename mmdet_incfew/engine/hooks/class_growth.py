from collections.abc import Sequence
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...checkpoint import Checkpoint, fit_weights, history_meta
from ...core import ClassList
from .detector import detector_of


@HOOKS.register_module()
class ClassGrowthHook(Hook):
    """Fits a loaded checkpoint to the model's classes by name, and saves the class history.

    `IncFewRunner` adds this hook by itself.

    Args:
        classes: The model's classes, in the order of its outputs.
    """

    priority = 'VERY_HIGH'  # EMAHook must copy the grown weights.

    def __init__(self, classes: Sequence[str] | str) -> None:
        self.classes = ClassList(classes)
        self._history = [self.classes]

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        loaded = Checkpoint(runner._load_from or 'The checkpoint', checkpoint)
        checkpoint['state_dict'] = fit_weights(loaded, detector_of(runner), self.classes)
        if loaded.classes:
            steps = [step & self.classes for step in loaded.history]
            self._history = [step for step in [*steps, self.classes - loaded.classes] if step]

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta = checkpoint['meta']
        meta.update(history_meta(self._history))
        if not isinstance(meta.get('dataset_meta'), dict):  # A ConcatDataset may give a list.
            meta['dataset_meta'] = {}
        meta['dataset_meta']['classes'] = self.classes.names
