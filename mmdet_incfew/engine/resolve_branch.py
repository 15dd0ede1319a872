"""The part of `resolve` that wraps the model in a `BranchedDetector`."""

import copy
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from datetime import date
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
from ..branch.names import added_classes, format2_count
from ..branch.pixels import keep_step_images
from ..branch.prior import PLENTY_OF_BOXES
from ..branch.settings import HeadShape, Look, ProposalLimits, ReviewSettings, Rivalry, StepSettings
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
from ..version import __version__

KEYS = (
    *('encoder', 'frozen', 'train', 'more_shots', 'improve'),
    *('unlabelled', 'thorough', 'size', 'most_views'),
)
THOROUGH_HEAD = HeadShape(components=384, width=192, hidden=256)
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
    set_class_count(detector, len(added.get('base_classes') or known) - format2_count(added))
    hook = None
    if training:
        if branch is None:
            raise InputError(f'{old_model.path} has steps. Add classes with branch = dict().')
        hook = _hook(cfg, added, known, classes)
        steps = []
        if taught := classes - known or ClassList(branch.get('improve') or ()):
            steps = list(_new_steps(cfg, detector, classes, taught, records or _read_records(cfg)))
            added.setdefault('base_classes', list(known))
        for settings in steps:
            name = next(f'step{n}' for n in count(1) if f'step{n}' not in added['steps'])
            added['steps'][name] = asdict(settings)
            if isinstance(settings, ReviewSettings):
                hook['review'] = name
        _train_on_maps(cfg, any(isinstance(each, StepSettings) and each.head for each in steps))
    cfg.model = branched(detector, added)
    for loader in filter(None, map(cfg.get, ('val_dataloader', 'test_dataloader'))):
        for source in source_datasets(loader['dataset']):
            keep_step_images(source.get('pipeline') or [], added)
    return hook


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
    for name in (improved := ClassList(branch.get('improve') or ())):
        known.index(name, "the model's classes")
    if not (classes - known or more or improved) or classes != known + classes:
        raise InputError(f'A branch adds classes after [{known}], and the config has [{classes}].')
    if more and (branch.get('train', True) or branch.get('frozen') or more - added_classes(added)):
        raise InputError(
            'branch.more_shots takes classes that a step of version 0.3 or later added, with '
            'train=False and frozen=False.'
        )
    if improved and (classes - known or more or not branch.get('train', True)):
        raise InputError('A step with branch.improve trains, and adds no class and no shots.')
    if branch.get('unlabelled') and not branch.get('train', True):
        raise InputError('Only a step that trains can learn from unlabelled images.')
    if not image_steps(cfg):
        raise InputError('A step needs the test pipeline: set val_ or test_dataloader.')
    _, file = name_and_file(branch.get('encoder', DEFAULT_ENCODER))
    options = dict(encoder_weights=file, more_shots=list(more), most_views=branch.get('most_views'))
    if isinstance(unlabelled := branch.get('unlabelled'), str):
        unlabelled = dict(type='AnnotationDataset', ann_file=unlabelled, keep_unlabelled=True)
    thorough = branch.get('thorough', False)
    return dict(type='BranchHook', **options, thorough=thorough, unlabelled=unlabelled)


def _read_records(cfg: Config) -> Iterable[planning.Record]:
    dataset = copy.deepcopy(_unmixed(cfg.train_dataloader.dataset))
    for draw in nodes_of_type(dataset, 'KShotDataset'):
        draw['save_to'] = None
    with DefaultScope.overwrite_default_scope('mmdet'):
        return records_of(DATASETS.build(dataset))


def _unmixed(dataset: Node) -> Node:
    return dataset['dataset'] if type_name(dataset) == 'MultiImageMixDataset' else dataset


def _new_steps(
    cfg: Config,
    detector: Node,
    classes: ClassList,
    taught: ClassList,
    records: Iterable[planning.Record],
) -> Iterator[ReviewSettings | StepSettings]:
    """To improve classes takes a review, and a step that finds those with boxes again."""
    branch, labels = cfg.branch, [classes.index(name) for name in taught]
    lessons = planning.lessons_of(records, labels, labels, seed=0)
    boxes, trains = planning.count_boxes(lessons), branch.get('train', True)
    present = [label for at, label in enumerate(labels) if boxes[at]]
    look = _look(cfg, detector, lessons)
    origin = dict(date=str(date.today()), version=__version__, images=len(lessons))
    if improves := branch.get('improve'):
        names = tuple(classes[label] for label in labels)
        yield ReviewSettings(names, replace(look, tiles=()), origin=origin)
    elif absent := [name for at, name in enumerate(taught) if not boxes[at]]:
        raise InputError(f'The training data has no plain box of {absent[0]!r}.')
    if not present:
        return
    peaks = planning.choose_peaks(lessons)
    yield StepSettings(
        classes=tuple(classes[label] for label in present),
        look=look,
        head=(THOROUGH_HEAD if branch.get('thorough') else HeadShape()) if trains else None,
        proposals=None if trains and min(boxes.values()) >= PLENTY_OF_BOXES else ProposalLimits(),
        rivalry=Rivalry(
            overrules=not (improves or branch.get('frozen')),
            overlapping=planning.overlapping_classes(lessons, classes, present),
        ),
        joining=planning.choose_joining(lessons) if look.tiles else None,
        peaks=peaks,
        finalists=2 * peaks,
        origin=dict(origin, boxes=boxes.total()),
    )


def _look(cfg: Config, detector: Node, lessons: list[planning.Lesson]) -> Look:
    name, _ = name_and_file(cfg.branch.get('encoder', DEFAULT_ENCODER))

    def scale(cell: int, largest_side: float | None = None) -> planning.Scale:
        if size := cfg.branch.get('size'):
            return planning.Scale(max(round(size / cell), 2))
        return planning.choose_scale(lessons, cell, largest_side, cfg.branch.get('thorough', False))

    if name == OWN:
        largest_side = math.sqrt(math.prod(input_scale(image_steps(cfg)))) or math.inf
        return own_look(build_model(untrained(detector)), scale(LARGEST_CELL, largest_side).cells)
    with torch.device('meta'):
        encoder = TimmEncoder(name)
    cells, tiles = scale(encoder.cell)
    return replace(encoder.look(cells), tiles=tiles)


def _train_on_maps(cfg: Config, trains: bool) -> None:
    """The loader only names the images. `BranchHook` has their maps."""
    loader = cfg.train_dataloader
    loader.update(dataset=_unmixed(loader.dataset), num_workers=0, persistent_workers=False)
    for source in source_datasets(loader.dataset):
        source['pipeline'] = [dict(type='PackDetInputs', meta_keys=('img_path',))]
    if not trains:
        cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=0)
        cfg.optim_wrapper = dict(optimizer=dict(type='SGD', lr=0))  # A Runner must have one.
        cfg.param_scheduler = None
