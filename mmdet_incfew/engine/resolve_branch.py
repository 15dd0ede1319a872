"""The part of `resolve` that wraps the model in a `BranchedDetector`."""

import copy

from mmengine.config import Config

from ..checkpoint import Checkpoint
from ..core import ClassList, InputError
from ..core.config_tree import Node, base_detector, branch_steps, set_class_count
from ..core.errors import check_choice
from ..models.detectors.branches import can_share_branch
from ..models.layers.encoders import DEFAULT_ENCODER, name_and_file


def add_branch(cfg: Config, old_model: Checkpoint | None, classes: ClassList) -> Node | None:
    """Gives the model the steps of `load_from`, and with `branch` one more for the new classes.

    Returns the hook that this step's training needs, if there is one.
    """
    training, branch = bool(cfg.get('train_dataloader')), cfg.get('branch')
    steps = branch_steps(old_model.config.get('model') or {}) if old_model else []
    if not steps and not (training and branch is not None):
        return None
    if not old_model:
        raise InputError('A branch grows on a trained model. Name its checkpoint in load_from.')
    known = old_model.named_classes()
    detector = copy.deepcopy(base_detector(cfg.model))
    set_class_count(detector, len(known) - sum(step['classes'] for step in steps))
    hook = None
    if training:
        if branch is None:
            raise InputError(f'{old_model.path} has branches. Add classes with branch = dict().')
        if not classes - known or classes != known + classes:
            raise InputError(
                f'A branch adds classes after [{known}], and the config has [{classes}].'
            )
        for key in branch:
            check_choice('key of branch', key, ('encoder', 'frozen'))
        encoder, file = name_and_file(branch.get('encoder', DEFAULT_ENCODER))
        frozen = bool(branch.get('frozen'))
        shared = steps and can_share_branch(detector) and not frozen
        step = dict(classes=len(classes - known), encoder=encoder)
        steps.append(dict(step, new_branch=not shared, overrules=not frozen))
        hook = dict(type='BranchHook', encoder_weights=file)
    cfg.model = dict(type='BranchedDetector', detector=detector, steps=steps)
    return hook
