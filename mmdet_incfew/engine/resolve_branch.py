"""The part of `resolve` that wraps the model in a `BranchedDetector`."""

import copy

from mmengine.config import Config

from ..checkpoint import Checkpoint
from ..core import ClassList, InputError
from ..core.config_tree import Node, base_detector, branch_steps, set_class_count
from ..core.errors import check_choice
from ..models.detectors.branches import can_share_branch
from ..models.layers.encoders import DEFAULT_ENCODER, name_and_file

KEYS = ('encoder', 'frozen', 'share', 'train', 'more_shots', 'template_images')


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
    set_class_count(detector, len(known - added_classes(known, steps)))
    hook = None
    if training:
        if branch is None:
            raise InputError(f'{old_model.path} has branches. Add classes with branch = dict().')
        hook = _add_step(cfg, steps, known, classes)
    cfg.model = dict(type='BranchedDetector', detector=detector, steps=steps)
    return hook


def shares_branch(cfg: Config, earlier: list[Node]) -> bool:
    """Whether the step of `cfg.branch` teaches the branch of the last of the `earlier` steps."""
    wanted = cfg.branch.get('share', True) and not cfg.branch.get('frozen')
    has_branch = earlier and earlier[-1].get('trains', True)
    return bool(wanted and has_branch) and can_share_branch(base_detector(cfg.model))


def _add_step(cfg: Config, steps: list[Node], known: ClassList, classes: ClassList) -> Node:
    branch = cfg.branch
    for key in branch:
        check_choice('key of branch', key, KEYS)
    frozen, trains = bool(branch.get('frozen')), bool(branch.get('train', True))
    new, more = classes - known, ClassList(branch.get('more_shots') or ())
    if not (new or more) or classes != known + classes:
        raise InputError(f'A branch adds classes after [{known}], and the config has [{classes}].')
    if more and (trains or frozen or more - added_classes(known, steps)):
        raise InputError(
            'branch.more_shots takes classes that an earlier step added, with train=False and '
            'frozen=False.'
        )
    encoder, file = name_and_file(branch.get('encoder', DEFAULT_ENCODER))
    if new:
        shared = shares_branch(cfg, steps)
        step = dict(classes=len(new), encoder=encoder, new_branch=not shared, overrules=not frozen)
        steps.append(step if trains else dict(step, trains=False))
    if not trains:
        cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=0)
        cfg.optim_wrapper = dict(optimizer=dict(type='SGD', lr=0))  # A Runner must have one.
        cfg.param_scheduler = None
    hook: Node = dict(type='BranchHook', encoder_weights=file)
    if more:
        hook['more_shots'] = [known.index(name) for name in more]
    if 'template_images' in branch:
        hook['template_images'] = branch.template_images
    return hook


def added_classes(classes: ClassList, steps: list[Node]) -> ClassList:
    """Those of a model's classes that these steps gave it."""
    return ClassList(list(classes)[len(classes) - sum(step['classes'] for step in steps) :])
