"""test_families.py exports each trained family."""

from pathlib import Path

import numpy as np
import pytest
from helpers import OLD, QUICK, ROOT, assert_onnx_agrees
from PIL import Image
from zoo_models import write_base

from mmdet_incfew import InputError, add_classes, export, improve
from mmdet_incfew.branch.planning import Scale

onnxruntime = pytest.importorskip('onnxruntime')
RELEASED = ROOT / 'tests/checkpoint/released'
PHOTOS = [RELEASED / '0.png', RELEASED / '1.png']


@pytest.mark.parametrize('name', ['format3-paper-fsoic', 'format2-paper-yolov3'])
def test_the_papers_modules_at_a_fixed_size(name):
    size = Image.open(PHOTOS[0]).size
    file = export(RELEASED / f'{name}.pth', 'model.onnx', size=size)
    session = onnxruntime.InferenceSession(file)
    assert session.get_inputs()[0].shape == [*size[::-1], 3]
    assert len(session.run(None, dict(image=np.array(Image.open(PHOTOS[0]))))[0])
    assert str(ROOT).encode() not in file.read_bytes()


def test_yolox_and_a_fault_that_the_check_must_find(monkeypatch):
    write_base('yolox/yolox_tiny_8xb8-300e_coco.py', tiny=True)
    assert_onnx_agrees(export('base.pth', 'model.onnx'), 'base.pth', PHOTOS)
    monkeypatch.setattr('mmdet_incfew.shipping.decoding.MOST_BOXES', 3)
    with pytest.raises(InputError, match="boxes equal PyTorch's"):
        export('base.pth', 'wrong.onnx', size=(64, 64))
    assert [file.name for file in Path().glob('*.onnx')] == ['model.onnx']


def test_any_base_gives_its_steps_alone_with_tiles_and_a_review(shapes, encoder_file, monkeypatch):
    monkeypatch.setattr('mmdet_incfew.branch.planning.choose_scale', lambda *_: Scale(4, (70,)))
    monkeypatch.setattr('mmdet_incfew.branch.review.FALSE_FROM', 0)
    monkeypatch.setattr('mmdet_incfew.engine.resolve_branch.PLENTY_OF_BOXES', 1)
    monkeypatch.setattr('mmdet_incfew.branch.encoder.has_bfloat16', lambda _: False)
    write_base('ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py')
    short = {key: value for key, value in QUICK.items() if key != 'branch.size'}
    options = dict(classes='star', encoder=encoder_file)
    add_classes('base.pth', shapes, 'out', recipe='frozen', cfg_options=short, **options)
    improve('out', PHOTOS[0], 'better', **options)
    with pytest.raises(InputError, match=r'SingleStageDetector.*--steps-only'):
        export('better', 'model.onnx')
    file = export('better', 'model.onnx', steps_only=True)
    assert_onnx_agrees(file, 'better', sorted(shapes.with_suffix('').iterdir())[:3], least=0.7)
    assert OLD[0].encode() not in file.read_bytes()


def test_refusals_come_first_and_replace_nothing(rcnn_base):
    Path('mine.onnx').write_text('mine')
    cases = [
        (rcnn_base, 'mine.onnx', '--overwrite'),
        (rcnn_base, 'folder', 'such as model.onnx'),
        (RELEASED / 'format2-auto.pth', 'old.onnx', 'incfew distil'),
    ]
    for model, out, message in cases:
        with pytest.raises(InputError, match=message):
            export(model, out)
    assert Path('mine.onnx').read_text() == 'mine'
