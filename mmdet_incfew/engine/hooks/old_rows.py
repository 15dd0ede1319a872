from collections.abc import Sequence

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...checkpoint.growth import layouts_by_key
from ...core import ClassList, InputError
from .detector import detector_of


@HOOKS.register_module()
class FreezeOldRowsHook(Hook):
    """In the layers that hold a row for each class, trains only the new classes' rows.

    Args:
        classes: The model's classes.
        old_classes: Their rows stay bit-equal, and so do those that all classes share.
    """

    def __init__(self, classes: Sequence[str], old_classes: Sequence[str]) -> None:
        self.sources = ClassList(classes).positions_in(ClassList(old_classes))

    def before_train(self, runner: Runner) -> None:
        if any(group.get('weight_decay') for group in runner.optim_wrapper.param_groups):
            raise InputError(
                'FreezeOldRowsHook needs weight_decay=0, or the old rows would shrink.'
            )
        model = detector_of(runner)
        parameters = dict(model.named_parameters())
        for name, layout in layouts_by_key(model, parameters).items():
            parameter, count = parameters[name], len(self.sources)
            anchors = len(parameter) // layout.block_size(count)
            is_new = layout.source_rows(self.sources, count, anchors) < 0
            mask = is_new.to(parameter).view(-1, *[1] * (parameter.dim() - 1))
            parameter.register_hook(mask.mul)
