"""The part of `resolve` that edits datasets and metrics."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from ..checkpoint import read_checkpoint
from ..checkpoint.detector_file import dataset_classes
from ..core import ClassList, InputError
from ..core.config_tree import Node, nodes_of_type, source_datasets, type_name, walk
from ..core.files import read_text
from ..datasets.pseudo_labels import classes_with_old
from ..datasets.wrapper import OUTER_WRAPPERS
from .task import Task

EVALUATION_LOADERS = ('val_dataloader', 'test_dataloader')
# Outermost first.
LABEL_WRAPPERS = ('FixedViewsDataset', 'PseudoLabelDataset', 'KShotDataset', 'ClassSubsetDataset')
OUR_METRICS = ('OldNewVOCMetric', 'OldNewCocoMetric')


def _datasets(cfg: Config, *loaders: str) -> Iterator[Node]:
    return (cfg[name]['dataset'] for name in loaders if cfg.get(name))


def _pseudo_labellers(cfg: Config) -> list[Node]:
    return nodes_of_type(cfg.get('train_dataloader'), 'PseudoLabelDataset')


def prepare_sources(cfg: Config) -> None:
    """Hands the config's `data_root` to our readers, and keeps true test boxes at full size."""
    for dataset in _datasets(cfg, 'train_dataloader', *EVALUATION_LOADERS):
        for reader in nodes_of_type(dataset, 'AnnotationDataset'):
            reader.setdefault('data_root', cfg.get('data_root'))
    for dataset in _datasets(cfg, *EVALUATION_LOADERS):
        for source in source_datasets(dataset):
            steps = source.get('pipeline') or []
            names = [type_name(step) for step in steps]
            # Predictions are scaled back to the image; resized true boxes would score them 0.
            later = names[names.index('LoadAnnotations') :] if 'LoadAnnotations' in names else []
            if 'TestTimeAug' in later:  # And so would flipped ones.
                views = steps[names.index('TestTimeAug')]['transforms']
                views.insert(-1, [steps.pop(names.index('LoadAnnotations'))])
            elif 'Resize' in later:
                steps.insert(len(steps) - 2, steps.pop(names.index('LoadAnnotations')))


def set_old_model(cfg: Config, path: str) -> None:
    """`filled_old_model` lets a config that was already resolved follow another `load_from`."""
    for labeller in _pseudo_labellers(cfg):
        if labeller.get('old_model') in (None, cfg.get('filled_old_model')):
            labeller['old_model'] = cfg.filled_old_model = path


def stated_classes(cfg: Config) -> ClassList:
    """The classes that the config's first dataset names, or has by its type. May be empty."""
    dataset = next(_datasets(cfg, 'train_dataloader', *reversed(EVALUATION_LOADERS)), None)
    if dataset is None:
        return ClassList()
    for node in walk(dataset):
        if names := (node.get('metainfo') or {}).get('classes') or _subset(node):
            in_file = isinstance(names, str) and Path(names).is_file()  # mmengine allows that.
            return ClassList(read_text(Path(names)).splitlines() if in_file else names)
    return dataset_classes(source_datasets(dataset)[0])


def _subset(dataset: Node) -> Any:
    return dataset.get('keep') if type_name(dataset) == 'ClassSubsetDataset' else None


def classes_after_pseudo_labels(cfg: Config) -> tuple[ClassList, ClassList]:
    """The classes of the training data, and those of them that an old model labels."""
    classes, old = stated_classes(cfg), ClassList()
    for labeller in _pseudo_labellers(cfg):
        if labeller.get('old_model'):
            old += read_checkpoint(labeller['old_model']).named_classes()
    if old and not classes:
        raise InputError('Name the classes to add, with task = dict(new_classes=[...]).')
    return classes_with_old(classes, old), old


def set_classes(cfg: Config, classes: ClassList, new: ClassList, task: Task | None) -> None:
    if task and cfg.get('train_dataloader'):
        taught = ClassList((cfg.get('branch') or {}).get('more_shots') or ()) + new
        keep = classes if task.labels == 'all' else taught
        # Shots of the old classes may come from any image.
        images_with = keep if task.shots else taught
        subset = dict(type='ClassSubsetDataset', keep=list(keep), images_with=list(images_with))
        _wrap_source(cfg.train_dataloader, subset)
        if task.shots:
            draw = dict(shots=task.shots, seed=task.seed, shot_list=task.shot_list, keep=list(keep))
            saved = str(Path(cfg.work_dir, 'shots.json'))
            _wrap_source(cfg.train_dataloader, dict(type='KShotDataset', save_to=saved, **draw))
    for dataset in _datasets(cfg, 'train_dataloader', *EVALUATION_LOADERS):
        _name_classes(dataset, classes, by_wrapper=False)
    for evaluator in (cfg.get('val_evaluator'), cfg.get('test_evaluator')):
        for metric in walk(evaluator):
            _prefer_our_metric(metric)
            if type_name(metric) in OUR_METRICS:
                metric['old_classes'] = list(classes - new) if new else []


def fix_views(cfg: Config) -> None:
    """With `cached_views`, trains on that many views of each image, which the detector caches."""
    views, loader = cfg.get('cached_views'), cfg.train_dataloader
    if not views:
        if 'cached_views' in cfg and type_name(loader.dataset) == 'FixedViewsDataset':
            loader.dataset = loader.dataset.dataset
        return
    if type_name(cfg.model) != 'FewShotFasterRCNN' or nodes_of_type(loader, 'MultiImageMixDataset'):
        raise InputError(
            "cached_views needs model.type='FewShotFasterRCNN', and no mixing of images."
        )
    _wrap_source(loader, dict(type='FixedViewsDataset', views=views))
    loader.update(num_workers=0, persistent_workers=False)


def _wrap_source(loader: Node, wrapper: Node) -> None:
    """Puts `wrapper` in its place among `LABEL_WRAPPERS`, or updates the one that is there."""
    outer = (*OUTER_WRAPPERS, *LABEL_WRAPPERS[: LABEL_WRAPPERS.index(wrapper['type'])])
    parent = loader
    while type_name(parent['dataset']) in outer:
        parent = parent['dataset']
    if existing := nodes_of_type(parent['dataset'], wrapper['type']):
        existing[0].update(wrapper)
    else:
        parent['dataset'] = ConfigDict(wrapper, dataset=parent['dataset'])


def _name_classes(dataset: Node, classes: ClassList, by_wrapper: bool) -> None:
    """Makes `dataset` label by `classes`.

    Args:
        by_wrapper: Whether a wrapper above this dataset already renumbers its labels by name.
    """
    name = type_name(dataset)
    children = [dataset['dataset']] if 'dataset' in dataset else dataset.get('datasets', ())
    # Under a wrapper our reader keeps the file's own names, which make the best suggestions.
    if name in LABEL_WRAPPERS or not (children or (by_wrapper and name == 'AnnotationDataset')):
        # An inherited palette may be shorter than the new list.
        described = dict(classes=classes.names, palette=None)
        dataset['metainfo'] = {**(dataset.get('metainfo') or {}), **described}
    if name == 'CocoDataset':
        dataset['type'] = 'CocoDatasetByName'
    for child in children:
        _name_classes(child, classes, by_wrapper or name in LABEL_WRAPPERS)


def _prefer_our_metric(metric: Node) -> None:
    """The stock box metrics report classes under wrong names once the list is not their own."""
    name = type_name(metric)
    if name == 'VOCMetric' and metric.keys().isdisjoint({'iou_thrs', 'scale_ranges'}):
        ours = dict(type='OldNewVOCMetric', eval_mode=metric.get('eval_mode', '11points'))
    elif name == 'CocoMetric' and not metric.get('format_only'):
        ours = dict(type='OldNewCocoMetric')
    else:
        return
    if metric.get('metric', 'mAP') in ('mAP', 'bbox', ['mAP'], ['bbox']):
        ours['prefix'] = metric.get('prefix')
        metric.clear()
        metric.update(ours)
