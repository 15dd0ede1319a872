"""Looks at what a config would train on, without training."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.registry import init_default_scope

from ..core import InputError
from ..core.anchors import cluster_anchors, mean_best_iou
from ..core.config_tree import nodes_of_type, source_datasets
from ..datasets.records import classes_of, records_of
from ..engine import resolve
from ..report.captions import captions_for
from ..report.pictures import draw_grid, pseudo_label_panels, save_figure


def load_config(path: str | Path, options: dict[str, Any] | None = None) -> Config:
    """The config that `mim train` would run with these `--cfg-options`."""
    cfg = Config.fromfile(path)
    cfg.merge_from_dict(options or {})
    init_default_scope('mmdet')
    return resolve(cfg)


def picture_pseudo_labels(cfg: Config, out: Path, count: int, seed: int) -> None:
    """Draws a random sample of the images on which the old model found something."""
    labellers = nodes_of_type(cfg.get('train_dataloader'), 'PseudoLabelDataset')
    if not labellers:
        raise InputError('This config trains on no PseudoLabelDataset.')
    dataset = DATASETS.build(labellers[0])
    captions, font = captions_for(classes_of(dataset))
    panels = pseudo_label_panels(records_of(dataset), captions, count, seed)
    if not panels:
        raise InputError('The old model found nothing in these images.')
    save_figure(
        draw_grid(panels, min(4, len(panels)), font, 'Green: true. Blue: kept. Red: dropped.'), out
    )


def print_anchors(cfg: Config, size: int | None) -> None:
    """Clusters the training boxes into as many anchors as the config's YOLO head has.

    Args:
        size: The long side that images are scaled to. Defaults to that of the test pipeline.
    """
    generators = nodes_of_type(cfg.model, 'YOLOAnchorGenerator')
    if not generators:
        raise InputError('This config has no YOLOAnchorGenerator.')
    current = np.array(generators[0]['base_sizes'])
    resizes = nodes_of_type(source_datasets(cfg.test_dataloader.dataset)[0], 'Resize')
    if not (size or resizes):
        raise InputError('The test pipeline has no Resize. Give --size.')
    long_side = size or np.max(resizes[0]['scale'])
    sizes = np.array(
        [
            np.subtract(box['bbox'][2:], box['bbox'][:2]) * long_side / max(r['width'], r['height'])
            for r in records_of(DATASETS.build(cfg.train_dataloader.dataset))
            for box in r['instances']
            if not box['ignore_flag']
        ]
    ).reshape(-1, 2)
    sizes = sizes[(sizes > 0).all(axis=1)]
    anchors = cluster_anchors(sizes, current.size // 2).round().clip(min=1).astype(int)
    levels = [list(map(tuple, level)) for level in anchors.reshape(current.shape)[::-1].tolist()]
    fitted, configured = (mean_best_iou(sizes, each.reshape(-1, 2)) for each in (anchors, current))
    print(
        f'Mean IoU of {len(sizes)} boxes with their best anchor: {fitted:.3f}, '
        f"against {configured:.3f} with the config's.\n"
        f'model = dict(bbox_head=dict(anchor_generator=dict(base_sizes={levels})))'
    )
