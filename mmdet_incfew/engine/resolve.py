"""Turns a config that names its task into a plain one, before the Runner builds anything."""

import copy
import logging
from pathlib import Path

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import print_log

from ..checkpoint import Checkpoint, checkpoint_path, read_checkpoint
from ..checkpoint.own_model import misnamed_head, own_model, wrong_names
from ..core import ClassList, InputError
from ..core.config_tree import Node, nodes_of_type, set_class_count, type_name, walk
from ..core.precision import has_bfloat16
from ..upstream.checkpoint_order import SaveFirstCheckpointHook
from . import resolve_data
from .resolve_branch import add_branch
from .resolve_schedule import choose_by_shots, scale_to_batch
from .task import Task


def resolve(cfg: Config) -> Config:
    """A copy of `cfg` with its classes, class counts, old model and work dir filled in.

    A config without a `task` keeps its own classes, and changes only if they differ from those of
    `load_from`. A config without `train_dataloader` is for testing: the checkpoint's classes hold.
    """
    cfg = copy.deepcopy(cfg)
    cfg.default_scope = cfg.get('default_scope') or 'mmdet'  # A pure-Python config has none.
    if augmenter := cfg.model if 'module' in cfg.model else None:  # From `mim test --tta`.
        cfg.model = augmenter.pop('module')
    task = Task.from_config(cfg.task) if cfg.get('task') else None
    choose_by_shots(cfg, task.shots if task else None)
    scale_to_batch(cfg)
    _place_run(cfg, task)
    _find_resume_point(cfg, task)
    resolve_data.prepare_sources(cfg)
    old_model = read_checkpoint(cfg.load_from) if cfg.get('load_from') else None
    if old_model:
        if count := misnamed_head(old_model, own_model(old_model)):
            if task or cfg.get('branch') is not None:
                raise wrong_names(old_model, count)
            old_model.classes = ClassList()  # The config's names hold, as in mmdet.
        cfg.load_from = old_model.path
        resolve_data.set_old_model(cfg, old_model.path)
        _skip_pretrained_weights(cfg.model)
    classes, new = _plan_classes(cfg, task, old_model) or (ClassList(), ClassList())
    if classes:
        set_class_count(cfg.model, len(classes))
        resolve_data.set_classes(cfg, classes, new, task)
        _set_hook(cfg, dict(type='ClassGrowthHook', classes=list(classes)))
        if old_model:
            _keep_anchors(cfg.model, old_model)
    if branch_hook := add_branch(cfg, old_model, classes):
        _set_hook(cfg, branch_hook)
    elif cfg.get('train_dataloader'):
        _add_template_hook(cfg, new, task)
        resolve_data.fix_views(cfg)
    _fit_amp_to_device(cfg)
    for saver in nodes_of_type(cfg.get('default_hooks'), 'CheckpointHook'):
        saver['type'] = SaveFirstCheckpointHook.__name__
    if augmenter:
        cfg.model = dict(augmenter, module=cfg.model)
    return cfg


def is_finished(cfg: Config) -> bool:
    """Whether a resolved config resumes from the last checkpoint of its schedule."""
    if not cfg.get('resume') or not cfg.get('train_cfg'):
        return False
    saved, loop = read_checkpoint(cfg.resume).meta, cfg.train_cfg
    unit = 'iter' if 'max_iters' in loop else 'epoch'
    return saved.get(unit, -1) >= loop[f'max_{unit}s']


def _place_run(cfg: Config, task: Task | None) -> None:
    """Gives each step a work dir of its own, and finds the step before it."""
    # This is also what mmdet's scripts set when the user gives no work dir.
    default = Path('work_dirs', Path(cfg.filename or 'run').stem)
    if Path(cfg.get('work_dir') or default) == default:
        cfg.work_dir = str(default / task.tag() if task else default)
    if cfg.get('load_from') or not task or not task.earlier_classes:
        return
    runs = task.base_work_dir if task.step == 1 else default
    previous = Path(runs or '', task.tag(task.step - 1))
    if runs and previous.is_dir():
        cfg.load_from = str(previous)
    elif not cfg.get('resume'):
        raise _no_old_model(f', or train step {task.step - 1} into {previous}' if runs else '')


def _no_old_model(alternative: str = '') -> InputError:
    return InputError(
        'This step adds classes to a trained model. Name its checkpoint with '
        f'--cfg-options load_from=FILE{alternative}.'
    )


def _find_resume_point(cfg: Config, task: Task | None) -> None:
    """Sets `resume` to the checkpoint to go on from, or False. `load_from` stays the old model."""
    resume, named = cfg.get('resume'), cfg.get('load_from')
    if not resume:
        return
    if resume is True and named and not _lacks_task(read_checkpoint(named), task):
        resume = named  # mmdet's own way to say which checkpoint.
    elif resume in (True, 'auto'):
        resume = cfg.work_dir if Path(cfg.work_dir, 'last_checkpoint').is_file() else False
    cfg.resume = resume and checkpoint_path(resume)
    if cfg.resume:
        # The old model is the one that the run began with, whatever the options say today.
        cfg.load_from = read_checkpoint(cfg.resume).config.get('load_from')
    elif task and task.earlier_classes and not named:
        raise _no_old_model()


def _lacks_task(checkpoint: Checkpoint, task: Task | None) -> bool:
    return bool(task and task.split_classes(checkpoint.classes)[0] - checkpoint.classes)


def _plan_classes(
    cfg: Config, task: Task | None, old_model: Checkpoint | None
) -> tuple[ClassList, ClassList] | None:
    """The model's classes and the new ones among them; None for a run that is none of ours."""
    known = old_model.classes if old_model else ClassList()
    if old_model and task:
        old_model.named_classes()
    if old_model and known and not cfg.get('train_dataloader'):
        if len(old_model.history) > 1:
            return known, old_model.history[-1]
        if task:
            return known, task.split_classes(ClassList())[1] & known
        return None if resolve_data.stated_classes(cfg) in (known, ClassList()) else (known, known)
    if task:
        if task.steps and set(known) != set(task.earlier_classes):
            print_log(
                f'Step {task.step} of the benchmark follows a model of '
                f'[{task.earlier_classes}], but load_from has [{known}].',
                'current',
                logging.WARNING,
            )
        return task.split_classes(known)
    classes, pseudo_labelled = resolve_data.classes_after_pseudo_labels(cfg)
    known = known or pseudo_labelled
    if known and classes and (classes != known or pseudo_labelled or cfg.get('branch')):
        return classes, classes - known
    return (classes, old_model.history[-1]) if old_model and old_model.history[1:] else None


def _skip_pretrained_weights(model: Node) -> None:
    """`load_from` overwrites them, so they need no download."""
    for node in walk(model):
        init = node.get('init_cfg')
        if isinstance(init, dict) and type_name(init) == 'Pretrained':
            node['init_cfg'] = None


def _keep_anchors(model: Node, old_model: Checkpoint) -> None:
    """Weights fit any anchors of the same count, but give the old boxes only with their own."""
    ours = nodes_of_type(model, 'YOLOAnchorGenerator')
    theirs = nodes_of_type(old_model.config.get('model'), 'YOLOAnchorGenerator')
    if ours and theirs and ours[0]['base_sizes'] != theirs[0]['base_sizes']:
        print_log(f'Using the anchors that {old_model.path} was trained with.', 'current')
        ours[0]['base_sizes'] = theirs[0]['base_sizes']


def _add_template_hook(cfg: Config, new: ClassList, task: Task | None) -> None:
    if not nodes_of_type(cfg.model, 'TemplateCalibrationRoIHead'):
        return
    hook: Node = dict(type='TemplateHook')
    if new:
        hook['classes'] = list(new)
    if task and task.shots:
        hook['max_boxes'] = task.shots
    _set_hook(cfg, hook)


def _fit_amp_to_device(cfg: Config) -> None:
    wrapper, device = cfg.get('optim_wrapper') or {}, get_device()
    if type_name(wrapper) != 'AmpOptimWrapper':
        return
    unstated = not wrapper.get('dtype') and wrapper.get('loss_scale', 'dynamic') == 'dynamic'
    if device in ('cpu', 'mps'):  # mmengine refuses both.
        wrapper['type'] = 'OptimWrapper'
        for key in ('loss_scale', 'dtype'):
            wrapper.pop(key, None)
        if device == 'cpu':
            _set_hook(cfg, dict(type='CpuAmpHook'))
    elif has_bfloat16(device) and unstated:
        # float16 needs a loss scaler, whose first skipped steps are much of a short run.
        wrapper.update(dtype='bfloat16', loss_scale=dict(enabled=False))


def _set_hook(cfg: Config, hook: Node) -> None:
    """Adds the hook, or updates the one of its type."""
    if stated := nodes_of_type(cfg.get('custom_hooks'), hook['type']):
        stated[0].update(hook)
    else:
        cfg.custom_hooks = [*(cfg.get('custom_hooks') or ()), hook]
