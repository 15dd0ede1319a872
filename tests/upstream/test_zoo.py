"""mmdet's families that need an op or a mend of ours."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT
from zoo_models import detect_and_learn, small_detector

FAMILIES = [
    'carafe/faster-rcnn_r50_fpn-carafe_1x_coco.py',
    'dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py',
    'dcnv2/faster-rcnn_r50_fpn_mdpool_1x_coco.py',
    'dyhead/atss_r50_fpn_dyhead_1x_coco.py',
    'faster_rcnn/faster-rcnn_r50_fpn_soft-nms_1x_coco.py',
    'guided_anchoring/ga-retinanet_r50_fpn_1x_coco.py',
    'pisa/faster-rcnn_r50_fpn_pisa_1x_coco.py',
    'reppoints/reppoints-moment_r50_fpn_1x_coco.py',
    'ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py',
    'tood/tood_r50_fpn_1x_coco.py',
    'vfnet/vfnet_r50_fpn_1x_coco.py',
]


@pytest.mark.parametrize('name', FAMILIES, ids=lambda name: name.partition('/')[0])
def test_a_family_detects_and_has_gradients(name):
    model = small_detector(name)
    found = detect_and_learn(model)
    assert found.bboxes.shape == (len(found.scores), 4)
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    assert all(each.isfinite().all() for each in gradients) and any(map(torch.any, gradients))


def test_dino_needs_no_compiled_op_on_a_gpu():
    Path('dino.py').write_text(
        'from zoo_models import detect_and_learn, small_detector\n'
        "model = small_detector('dino/dino-4scale_r50_8xb2-12e_coco.py').cuda()\n"
        'print(detect_and_learn(model).bboxes.device)'
    )
    command = [sys.executable, ROOT / 'tests/pretend_cuda.py', 'dino.py']
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.endswith('cuda:0\n'), result.stderr
