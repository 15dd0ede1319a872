"""The part of `resolve` that wraps the model in a `BranchedDetector`."""

import copy
import logging
import math
from collections.abc import Iterable
from itertools import count

import torch
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.registry import DefaultScope

from ..branch import planning
from ..branch.encoder import (
    DEFAULT_ENCODER,
    LARGEST_CELL,
    OWN,
    TimmEncoder,
    name_and_file,
    own_look,
)
from ..branch.pixels import keep_step_images
from ..branch.prior import PLENTY_OF_BOXES
from ..branch.settings import HeadShape, Look, ProposalLimits, Rivalry, StepSettings
from ..checkpoint import Checkpoint
from ..checkpoint.detector_file import image_steps, input_scale
from ..checkpoint.migration import migrated_model
from ..checkpoint.own_model import build_model, untrained
from ..core import ClassList, InputError
from ..core.config_tree import (
    Node,
    additions,
    base_detector,
    branched,
    nodes_of_type,
    set_class_count,
    source_datasets,
    type_name,
)
from ..core.errors import check_choice
from ..datasets.records import records_of

KEYS = ('encoder', 'frozen', 'train', 'more_shots', 'size', 'most_views')
RETIRED_KEYS = ('share', 'template_images')


def add_branch(
    cfg: Config,
    old_model: Checkpoint | None,
    classes: ClassList,
    records: Iterable[planning.Record] | None = None,
) -> Node | None:
    """Gives the model the steps of `load_from`, and with `branch` one more for the new classes.

    Args:
        records: Those of the training set, if they have been read.

    Returns:
        The hook that this step's training needs, if there is one.
    """
    training, branch = bool(cfg.get('train_dataloader')), cfg.get('branch')
    stored = old_model.config.get('model') or {} if old_model else {}
    added = copy.deepcopy(additions(migrated_model(stored)))
    if not any(added.values()) and not (training and branch is not None):
        return None
    if not old_model:
        raise InputError('A branch grows on a trained model. Name its checkpoint in load_from.')
    known = old_model.named_classes()
    detector = copy.deepcopy(base_detector(cfg.model))
    set_class_count(detector, len(known) - len(added_classes(added)) - format2_count(added))
    hook = None
    if training:
        if branch is None:
            raise InputError(f'{old_model.path} has steps. Add classes with branch = dict().')
        hook = _hook(cfg, added, known, classes)
        if new := classes - known:
            settings = _settings(cfg, detector, classes, new, records or _read_records(cfg))
            name = next(f'step{n}' for n in count(1) if f'step{n}' not in added['steps'])
            added.setdefault('base_classes', list(known))
            added['steps'][name] = settings.config()
        _train_on_maps(cfg)
    cfg.model = branched(detector, added)
    looks = [step['look'] for step in added['steps'].values()]
    sizes = sorted({look['size'] for look in looks if look['encoder'] != OWN})
    for loader in filter(None, map(cfg.get, ('val_dataloader', 'test_dataloader'))):
        for source in source_datasets(loader['dataset']):
            keep_step_images(source.get('pipeline') or [], sizes)
    return hook


def added_classes(added: Node) -> ClassList:
    """Those of a model's steps, but for the steps of format 2."""
    return ClassList(name for step in added['steps'].values() for name in step['new_classes'])


def format2_count(added: Node) -> int:
    return sum(step['classes'] for step in added.get('format2', {}).get('steps', ()))


def _hook(cfg: Config, added: Node, known: ClassList, classes: ClassList) -> Node:
    branch = cfg.branch
    for key in branch:
        if key in RETIRED_KEYS:
            print_log(f'branch.{key} no longer has any effect.', 'current', logging.WARNING)
        else:
            check_choice('key of branch', key, KEYS)
    for key in ('size', 'most_views'):
        if not isinstance(number := branch.get(key, 1), int) or number < 1:
            raise InputError(f'branch.{key} must be a positive whole number, not {number!r}.')
    more = ClassList(branch.get('more_shots') or ())
    if not (classes - known or more) or classes != known + classes:
        raise InputError(f'A branch adds classes after [{known}], and the config has [{classes}].')
    if more and (branch.get('train', True) or branch.get('frozen') or more - added_classes(added)):
        raise InputError(
            'branch.more_shots takes classes that a step of version 0.3 or later added, with '
            'train=False and frozen=False.'
        )
    if not image_steps(cfg):
        raise InputError('A step needs the test pipeline: set val_ or test_dataloader.')
    _, file = name_and_file(branch.get('encoder', DEFAULT_ENCODER))
    options = dict(encoder_weights=file, more_shots=list(more), most_views=branch.get('most_views'))
    return dict(type='BranchHook', **options)


def _read_records(cfg: Config) -> Iterable[planning.Record]:
    dataset = copy.deepcopy(_unmixed(cfg.train_dataloader.dataset))
    for draw in nodes_of_type(dataset, 'KShotDataset'):
        draw['save_to'] = None
    with DefaultScope.overwrite_default_scope('mmdet'):
        return records_of(DATASETS.build(dataset))


def _unmixed(dataset: Node) -> Node:
    return dataset['dataset'] if type_name(dataset) == 'MultiImageMixDataset' else dataset


def _settings(
    cfg: Config,
    detector: Node,
    classes: ClassList,
    new: ClassList,
    records: Iterable[planning.Record],
) -> StepSettings:
    labels = range(len(classes) - len(new), len(classes))
    lessons = planning.lessons_of(records, labels, labels, seed=0)
    boxes, trains = planning.count_boxes(lessons), cfg.branch.get('train', True)
    if absent := [name for label, name in enumerate(new) if not boxes[label]]:
        raise InputError(f'The training data has no plain box of {absent[0]!r}.')
    peaks = planning.choose_peaks(lessons)
    proposes = not trains or min(boxes.values()) < PLENTY_OF_BOXES
    overlapping = planning.overlapping_classes(lessons, classes, labels.start)
    return StepSettings(
        new_classes=new.names,
        look=_look(cfg, detector, lessons),
        head=HeadShape() if trains else None,
        proposals=ProposalLimits() if proposes else None,
        rivalry=Rivalry(overrules=not cfg.branch.get('frozen'), overlapping=overlapping),
        peaks=peaks,
        finalists=2 * peaks,
    )


def _look(cfg: Config, detector: Node, lessons: list[planning.Lesson]) -> Look:
    name, _ = name_and_file(cfg.branch.get('encoder', DEFAULT_ENCODER))

    def cells(cell: int, largest_side: float = math.inf) -> int:
        if size := cfg.branch.get('size'):
            return max(round(size / cell), 2)
        return planning.choose_cells(lessons, cell, largest_side)

    if name == OWN:
        largest_side = math.sqrt(math.prod(input_scale(image_steps(cfg)))) or math.inf
        return own_look(build_model(untrained(detector)), cells(LARGEST_CELL, largest_side))
    with torch.device('meta'):
        encoder = TimmEncoder(name)
    return encoder.look(cells(encoder.cell))


def _train_on_maps(cfg: Config) -> None:
    """The loader only names the images. `BranchHook` has their maps."""
    loader = cfg.train_dataloader
    loader.update(dataset=_unmixed(loader.dataset), num_workers=0, persistent_workers=False)
    for source in source_datasets(loader.dataset):
        source['pipeline'] = [dict(type='PackDetInputs', meta_keys=('img_path',))]
    if not cfg.branch.get('train', True):
        cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=0)
        cfg.optim_wrapper = dict(optimizer=dict(type='SGD', lr=0))  # A Runner must have one.
        cfg.param_scheduler = None
