"""Time and peak memory of our datasets beside stock `CocoDataset`, on generated COCO-sized labels.

Each figure is from a process of its own, and leaves out the imports. The old model's detections
are generated too and are already in the cache, so that only their selection is timed.
"""

import json
import os
import resource
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

from mmdet_incfew.core.tables import format_table
from mmdet_incfew.inference import Detections, Predictor

IMAGES, BOXES, DETECTIONS_AN_IMAGE = 118_000, 860_000, 4
CLASSES = [f'class {number}' for number in range(80)]
STOCK = 'Stock CocoDataset'


def write_labels(folder: Path, images: int) -> None:
    rng, count = np.random.default_rng(0), BOXES * images // IMAGES
    columns = zip(
        np.sort(rng.integers(images, size=count)).tolist(),
        rng.integers(len(CLASSES), size=count).tolist(),
        rng.uniform(5, 230, (count, 4)).round(2).tolist(),
        strict=True,
    )
    content = dict(
        categories=[dict(id=i, name=name) for i, name in enumerate(CLASSES)],
        images=[dict(id=i, file_name=f'{i}.jpg', width=640, height=480) for i in range(images)],
        annotations=[
            dict(id=i, image_id=image, category_id=label, bbox=box, area=100, iscrowd=0)
            for i, (image, label, box) in enumerate(columns, 1)
        ],
    )
    (folder / 'labels.json').write_text(json.dumps(content))
    for index in range(images):
        (folder / f'{index}.jpg').touch()


def datasets(folder: Path, base: Path) -> dict[str, dict[str, Any]]:
    source = dict(ann_file=str(folder / 'labels.json'), data_prefix=dict(img=str(folder)))
    ours = dict(source, type='AnnotationDataset')
    return {
        STOCK: dict(source, type='CocoDataset', metainfo=dict(classes=CLASSES)),
        'AnnotationDataset': ours,
        'A subset of 40 classes': dict(type='ClassSubsetDataset', dataset=ours, keep=CLASSES[40:]),
        '10 shots': dict(type='KShotDataset', dataset=ours, shots=10),
        'Label selection': dict(type='PseudoLabelDataset', dataset=ours, old_model=str(base)),
    }


def made_up(_: Predictor, images: Sequence[Any]) -> Iterator[Detections]:
    for _image in images:
        corners = (230 * torch.rand(DETECTIONS_AN_IMAGE, 2, 2)).cumsum(dim=1).flatten(1)
        yield Detections(corners, torch.rand(len(corners)), torch.zeros(len(corners)).long())


def build(cfg: dict[str, Any]) -> tuple[float, float]:
    """Seconds and megabytes."""
    init_default_scope('mmdet')
    MMLogger.get_instance('quiet', log_level='ERROR')
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    with patch.object(Predictor, 'predict', made_up):
        DATASETS.build(cfg)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, (peak - before) / 1000


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help='any checkpoint, as the old model')
    parser.add_argument('--images', nargs='+', type=int, default=[IMAGES // 10, IMAGES])
    args = parser.parse_args()
    rows = []
    for images in args.images:
        with TemporaryDirectory() as folder:
            os.environ['INCFEW_CACHE'] = folder
            configs = datasets(Path(folder), args.base)
            with get_context('fork').Pool(1, maxtasksperchild=1) as pool:
                pool.apply(write_labels, (Path(folder), images))
                pool.apply(build, (configs['Label selection'],))
                costs = {name: pool.apply(build, (cfg,)) for name, cfg in configs.items()}
        for name, cost in costs.items():
            ratios = (f'{own / stock:.2f}' for own, stock in zip(cost, costs[STOCK], strict=True))
            rows.append((name, images, f'{cost[0]:.1f}', f'{cost[1]:.0f}', *ratios))
    print(format_table(('Dataset', 'Images', 'Seconds', 'MB', 'Time ratio', 'Memory ratio'), rows))


if __name__ == '__main__':
    main()
