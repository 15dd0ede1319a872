"""The base is a black box. These have random weights."""

import pytest
import torch
from helpers import OLD, QUICK
from mmdet.apis import inference_detector, init_detector
from mmengine.config import Config
from zoo_models import write_base

from mmdet_incfew import add_classes
from mmdet_incfew.datasets.shapes import write_shapes

FAMILIES = [
    'yolox/yolox_nano_8xb8-300e_coco.py',
    'detr/detr_r18_8xb2-500e_coco.py',
    'dino/dino-4scale_r50_8xb2-12e_coco.py',
    'ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py',
    'cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py',
    'mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
]


@pytest.mark.parametrize('name', FAMILIES, ids=lambda name: name.partition('/')[0])
def test_a_family_takes_steps_and_keeps_its_own_results(name, encoder_file, tmp_path):
    cfg, data = write_base(name), tmp_path / 'new.json'
    write_shapes(data, 3, ['star', 'cross'], seed=1)
    options = dict(recipe='frozen', shots=1, cfg_options={**QUICK, 'branch.most_views': 2})
    add_classes('base.pth', data, 'first', classes='star', encoder=encoder_file, **options)
    add_classes('first', data, 'second', classes='cross', encoder='own', **options)

    image = str(tmp_path / 'new/0000.jpg')
    grown = Config.fromfile('second/config.py')
    for step in grown.model.steps.values():
        step.score_thr = 0
    before, after = (
        inference_detector(init_detector(*files, device='cpu'), image).pred_instances
        for files in ((cfg, 'base.pth'), (grown, 'second/model.pth'))
    )
    assert len(before) and ('masks' in before) == name.startswith('mask')
    before = before[before.scores.argsort(descending=True, stable=True)]
    torch.testing.assert_close(
        dict(after[after.labels < len(OLD)].items()), dict(before.items()), atol=0, rtol=0
    )
    assert set(after.labels.tolist()) >= {len(OLD), len(OLD) + 1}
