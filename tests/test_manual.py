"""Runs the configs that the manual prints."""

import re
from pathlib import Path

import pytest
from helpers import NEW, OLD, ROOT, for_testing, shrink_images, train
from mmdet.datasets import CocoDataset
from mmengine.config import Config

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core.config_tree import source_datasets

EXAMPLES = re.findall(r'```python\n(.*?)```', (ROOT / 'docs/modules.md').read_text('utf-8'), re.S)


def on_our_data(text, shapes):
    """What any user changes: where the data is and which classes it has. Then a shorter run."""
    Path('example.py').write_text(text)
    cfg = Config.fromfile('example.py')
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.update(num_workers=0, persistent_workers=False)
        source_datasets(loader.dataset)[0].update(
            data_root=str(shapes.parent),
            ann_file='shapes.json',
            data_prefix=dict(img='shapes'),
            metainfo=dict(classes=NEW),
            indices=4,
        )
    for evaluator in (cfg.val_evaluator, cfg.test_evaluator):
        evaluator.ann_file = str(shapes)
    head = cfg.model.roi_head.bbox_head if 'roi_head' in cfg.model else cfg.model.bbox_head
    head.num_classes = len(NEW)
    cfg.model.backbone.init_cfg = None
    cfg.model.test_cfg.get('rcnn', cfg.model.test_cfg).score_thr = 0.0
    cfg.merge_from_dict({'train_cfg.max_epochs': 1, 'train_cfg.val_begin': 9, 'work_dir': 'run'})
    shrink_images(cfg)
    return cfg


def test_the_manual_has_its_three_examples():
    assert [re.search(r'mmdet::(\w+)', text)[1] for text in EXAMPLES] == [
        'retinanet',
        'faster_rcnn',
        'fcos',
    ]


@pytest.mark.parametrize('text', EXAMPLES, ids=['retinanet', 'faster-rcnn', 'fcos'])
def test_an_example_trains_and_tests(text, shapes, rcnn_base):
    Path('old.pth').symlink_to(rcnn_base)
    runner = train(on_our_data(text, shapes))
    saved = read_checkpoint('run')
    if 'Pseudo' in text:
        assert list(saved.classes) == OLD + NEW
    else:
        assert type(runner.train_dataloader.dataset) is CocoDataset
    if 'Calibration' in text:
        assert saved.weights['roi_head.templates.counts'].all()
    metrics = for_testing(on_our_data(text, shapes), 'run').test()
    assert metrics.keys() & {'coco/bbox_mAP', 'coco/mAP'}
