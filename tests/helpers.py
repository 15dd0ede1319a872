"""Tiny configs and data files for the tests."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from PIL import Image

from mmdet_incfew import detect
from mmdet_incfew.core.config_tree import source_datasets, walk
from mmdet_incfew.engine import IncFewRunner

ROOT = Path(__file__).resolve().parents[1]
CONFIGS = ROOT / 'configs'
OLD, NEW = ['circle', 'square', 'triangle'], ['star', 'cross']
LOAD = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='PackDetInputs'),
]
QUICK = {
    'train_cfg.max_iters': 3,
    'param_scheduler': [],
    'branch.size': 96,
    'branch.most_views': 24,
}
YOLO_BASE = 'incremental/small/yolov3_mbv2_20e_voc-small-base.py'
YOLO_STEP = 'incremental/small/yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py'


def shrink_images(cfg, size=64):
    for node in walk(cfg._cfg_dict):
        if 'Resize' in str(node.get('type')):
            node.clear()
            node.update(type='Resize', scale=(size, size), keep_ratio=True)


def on_shapes(name, shapes, work_dir, options):
    """A shipped config, on the generated data."""
    cfg = Config.fromfile(CONFIGS / name)
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.batch_size = 4
        source_datasets(loader.dataset)[0]['ann_file'] = 'shapes.json'
    cfg.update(data_root=str(shapes.parent), work_dir=str(work_dir), log_level='WARNING')
    cfg.merge_from_dict({'optim_wrapper.type': 'OptimWrapper', **options})
    return cfg


def tiny_yolo(name, shapes, work_dir, options=None):
    narrow = {
        'model.backbone.widen_factor': 0.25,
        'model.backbone.init_cfg': None,
        'model.neck.in_channels': [80, 24, 8],
        'model.neck.out_channels': [8, 8, 8],
        'model.bbox_head.in_channels': [8, 8, 8],
        'model.bbox_head.out_channels': [8, 8, 8],
        'model.test_cfg.score_thr': 0.0,
        'model.test_cfg.conf_thr': 0.0,
        'model.test_cfg.max_per_img': 10,
        'train_cfg.max_epochs': 1,
        'train_cfg.val_begin': 100,
    }
    cfg = on_shapes(name, shapes, work_dir, {**narrow, **(options or {})})
    shrink_images(cfg)
    cfg.param_scheduler = []
    return cfg


def tiny_rcnn(step, shapes, work_dir, options=None):
    short = {'train_cfg.max_iters': 3, 'train_cfg.val_begin': 100, 'param_scheduler': []}
    name = f'demo/faster-rcnn_tiny_shapes-{step}.py'
    return on_shapes(name, shapes, work_dir, {**short, **(options or {})})


def train(cfg):
    runner = IncFewRunner.from_cfg(cfg)
    runner.train()
    return runner


def for_testing(cfg, checkpoint):
    """What `mim test` makes of a config."""
    cfg.update(train_dataloader=None, train_cfg=None, optim_wrapper=None, param_scheduler=None)
    cfg.load_from = str(checkpoint)
    return IncFewRunner.from_cfg(cfg)


def randomised(cfg):
    """A model in which no two weights are alike, so that a misplaced one shows."""
    model = MODELS.build(cfg).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return model


def write_voc(root, images, size=(100, 80), list_name='trainval', with_pixels=True):
    """`images` maps an id to its (name, 1-based corners[, difficult]) boxes. Returns the list."""
    for folder in ('Annotations', 'JPEGImages', 'ImageSets/Main'):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for image_id, boxes in images.items():
        objects = ''.join(
            f'<object><name>{name}</name><difficult>{hard[0] if hard else 0}</difficult><bndbox>'
            f'<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>'
            for name, (x1, y1, x2, y2), *hard in boxes
        )
        (root / f'Annotations/{image_id}.xml').write_text(
            f'<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>'
            f'{objects}</annotation>',
            'utf-8',
        )
        if with_pixels:
            Image.new('RGB', (100, 80)).save(root / f'JPEGImages/{image_id}.jpg')
    id_list = root / f'ImageSets/Main/{list_name}.txt'
    id_list.write_text('\n'.join(images))
    return id_list


def write_coco(path, categories, boxes, size=(100, 80)):
    """`categories` maps ids to names; a box is (image id, category id, [x, y, w, h])."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ids = sorted({box[0] for box in boxes})
    content = dict(
        info={},
        images=[dict(id=i, file_name=f'{i}.jpg', width=size[0], height=size[1]) for i in ids],
        categories=[dict(id=i, name=name) for i, name in categories.items()],
        annotations=[
            dict(id=n, image_id=i, category_id=c, bbox=b, area=b[2] * b[3], iscrowd=0)
            for n, (i, c, b) in enumerate(boxes)
        ],
    )
    path.write_text(json.dumps(content))
    return path


def named_boxes(dataset):
    """Each image's (class name, corners) pairs."""
    names = dataset.metainfo['classes']
    records = (dataset.get_data_info(index) for index in range(len(dataset)))
    return {
        record['img_id']: [(names[box['bbox_label']], box['bbox']) for box in record['instances']]
        for record in records
    }


def train_on_two_ranks(cfg):
    """Through mim, on the CPU. Returns the output, and each rank's weights and templates."""
    cfg = copy.deepcopy(cfg)
    cfg.custom_imports.imports.append('rank_weights')
    cfg.custom_hooks = [*cfg.get('custom_hooks', ()), dict(type='SaveRankWeights')]
    cfg.log_level = 'INFO'
    cfg.dump('ranks.py')
    command = [sys.executable, '-m', 'mim', 'train', 'mmdet_incfew', 'ranks.py']
    command += ['--launcher', 'pytorch', '--gpus', '2']
    environment = {**os.environ, 'PYTHONPATH': str(ROOT / 'tests'), 'CUDA_VISIBLE_DEVICES': ''}
    result = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return result.stdout, *(torch.load(f'{cfg.work_dir}/rank{rank}.pth') for rank in (0, 1))


def loosely_scored(cfg):
    """So that a barely trained model has figures other than 0."""
    cfg.val_evaluator.iou_thr = cfg.test_evaluator.iou_thr = 0.01
    return cfg


def assert_validated_as_one_process(cfg):
    """The last validation of the run in the work dir gave what one process gives."""
    (log,) = Path(cfg.work_dir).glob('*/vis_data/scalars.json')
    logged = json.loads(log.read_text().splitlines()[-1])
    cfg.fast_test = False
    alone = for_testing(cfg, cfg.work_dir).test()
    assert alone['pascal_voc/mAP'] > 0
    assert {key: logged[key] for key in alone} == pytest.approx(alone, abs=1e-4)


def assert_onnx_agrees(file, checkpoint, images, least=0.9):
    """With `detect`, on these files, a blank image and a thin one. Labels are compared by name."""
    session = pytest.importorskip('onnxruntime').InferenceSession(file)
    classes = json.loads(session.get_modelmeta().custom_metadata_map['classes'])
    assert [each.name for each in session.get_outputs()] == ['boxes', 'scores', 'labels']
    for shape in ((1, 300, 3), (400, 2, 3), (50, 50, 3)):
        boxes, scores, labels = session.run(None, dict(image=np.zeros(shape, np.uint8)))
        assert boxes.shape == (len(scores), 4) and labels.dtype == np.int64
    matches = []
    for image in images:
        boxes, scores, labels = session.run(None, dict(image=np.array(Image.open(image))))
        names = np.array(classes)[labels]
        for box in [each for each in detect(checkpoint, image) if each['label'] in classes][:5]:
            near = (abs(boxes - box['bbox']).max(axis=1) < 1) & (abs(scores - box['score']) < 0.03)
            matches.append((near & (names == box['label'])).any())
    assert len(matches) >= len(images) and np.mean(matches) >= least
