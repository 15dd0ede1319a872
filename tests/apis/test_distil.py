import subprocess
import sys
from pathlib import Path

import pytest
from helpers import OLD
from mmdet.registry import DATASETS
from mmengine.config import Config

from mmdet_incfew import InputError, distil, remove_classes
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.datasets.records import records_of
from mmdet_incfew.datasets.shapes import write_shapes

SHORT = {'train_cfg.max_iters': 3, 'train_dataloader.batch_size': 2}
# mmcv-lite has no compiled ops, and building a YOLOv3 calls none.
WITHOUT_US = """
import sys, torch
from unittest.mock import MagicMock
from mmengine.config import Config
from mmengine.registry import init_default_scope
import pkgutil; pkgutil.find_loader = lambda name: None
sys.modules['mmcv._ext'] = MagicMock()
from mmdet.registry import MODELS
init_default_scope('mmdet')
content = torch.load('out/model.pth')
model = MODELS.build(Config.fromstring(content['meta']['cfg'], '.py').model)
model.load_state_dict(content['state_dict'])
assert 'mmdet_incfew' not in sys.modules
"""


@pytest.fixture(autouse=True)
def modest_teacher(monkeypatch):
    for module in ('student_recipe', 'distilling'):
        monkeypatch.setattr(f'mmdet_incfew.apis.adding.{module}.CONFIDENT', 0.06)
        monkeypatch.setattr(f'mmdet_incfew.apis.adding.{module}.UNSURE', 0.03)


def test_the_base_grows_into_a_stock_model_and_true_labels_win(grown, shapes, capsys):
    write_shapes(Path('true.json'), 4, ['circle', 'star'], ['star'], seed=9)
    teacher = remove_classes(grown, 'square', 'teacher')
    options = dict(data='true.json', cfg_options=SHORT)
    report = distil(teacher, shapes.with_suffix(''), 'out', **options)
    printed = capsys.readouterr().out
    assert printed.index('too few boxes') < printed.index('Testing the student')
    student = read_checkpoint('out')
    assert list(student.classes) == ['circle', 'triangle', 'star', 'cross']
    assert student.config.model.type == 'FasterRCNN' and 'Step' not in student.meta['cfg']
    assert student.weights['roi_head.bbox_head.fc_cls.weight'].size(0) == 5
    photos, labelled = (
        [box for record in records_of(DATASETS.build(part)) for box in record['instances']]
        for part in Config.fromfile('out/config.py').train_dataloader.dataset.datasets
    )
    assert {box['ignore_flag'] for box in photos} == {0, 1}
    assert all(box['ignore_flag'] == (box['score'] < 0.06) for box in photos)
    assert {'score' in box for box in labelled if box['bbox_label'] == 2} == {False}
    assert distil(teacher, shapes.with_suffix(''), 'out', resume=True, **options) == report


def test_another_student_loads_without_us(grown, yolo_base, shapes):
    write_shapes(Path('val.json'), 4, ['circle', 'star'], seed=9)
    photos = sorted(shapes.with_suffix('').iterdir())[:5]
    report = distil(grown, photos, 'out', student=yolo_base, val='val.json', cfg_options=SHORT)
    assert [row['name'] for row in report['classes']] == [*OLD, 'star', 'cross']
    assert report['classes'][0]['ap_against'] is not None
    subprocess.run([sys.executable, '-c', WITHOUT_US], check=True)


def test_photos_that_are_all_for_validation_are_refused(grown, shapes):
    with pytest.raises(InputError, match='other sets too'):
        distil(grown, shapes.with_suffix(''), 'out', val=shapes)
