"""Our modules in mmdet's pure-Python configs, and under test-time augmentation."""

import sys
from pathlib import Path

import pytest
from helpers import NEW, OLD, tiny_rcnn
from mmengine.config import Config

from mmdet_incfew import add_classes, detect
from mmdet_incfew.apis import stock_scripts
from mmdet_incfew.apis.mim import last_metrics
from mmdet_incfew.checkpoint import read_checkpoint

IMPORTS = {
    'mmcv.ops': 'RoIAlign nms',
    'mmcv.transforms': 'LoadImageFromFile',
    'mmdet.datasets.transforms': 'LoadAnnotations PackDetInputs RandomFlip Resize',
    'mmdet.models': 'DetDataPreprocessor ResNet RPNHead Shared2FCBBoxHead',
    'mmdet_incfew.datasets': 'AnnotationDataset PseudoLabelDataset',
    'mmdet_incfew.engine': 'FreezeScheduleHook IncFewRunner',
    'mmdet_incfew.evaluation': 'OldNewVOCMetric',
    'mmdet_incfew.models': 'AttentionFPN FewShotFasterRCNN TemplateCalibrationRoIHead',
    'mmengine.hooks': 'CheckpointHook',
    'mmengine.optim': 'OptimWrapper',
    'torch.optim': 'AdamW',
}


def run(script, *arguments):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(sys, 'argv', ['script.py', *map(str, arguments)])
        script()


def as_pure_python(cfg):
    cfg.default_scope = None
    text = cfg.pretty_text.replace("_scope_='mmdet',", '')
    for module, names in IMPORTS.items():
        text = f'from {module} import {", ".join(names.split())}\n{text}'
        for name in names.split():
            text = text.replace(f"type='{name}'", f'type={name}')
    Path('pure.py').write_text(text.replace("'IncFewRunner'", 'IncFewRunner'))
    assert Config._is_lazy_import('pure.py')
    return 'pure.py'


@pytest.mark.parametrize(('step', 'added'), [('step', NEW), ('shots', ['diamond'])])
def test_a_pure_python_config_trains_and_tests(shapes, rcnn_base, step, added):
    config = as_pure_python(tiny_rcnn(step, shapes, 'run', {'load_from': rcnn_base}))
    run(stock_scripts.train, config)
    saved = read_checkpoint('run')
    assert list(saved.classes) == OLD + added
    if step == 'shots':
        assert saved.weights['roi_head.templates.counts'].tolist() == [0, 0, 0, 5]
    run(stock_scripts.test, config, 'run', '--work-dir', 'tested')
    assert 'new_mAP' in last_metrics(Path('tested'))
    assert detect('run', shapes.with_suffix('') / '0000.jpg', score_thr=0)


@pytest.mark.parametrize('grown', [False, True])
def test_flipped_views_score_about_as_one_view_does(shapes, rcnn_base, grown):
    config, model = 'plain.py', rcnn_base
    tiny_rcnn('base', shapes, 'run', {'model.type': 'FewShotFasterRCNN'}).dump(config)
    if grown:
        add_classes(model, shapes, 'out', classes='star', encoder='own', no_train=True)
        config, model = 'out/config.py', 'out'
    run(stock_scripts.test, config, model, '--work-dir', 'one')
    run(stock_scripts.test, config, model, '--work-dir', 'two', '--tta')
    one, two = (last_metrics(Path(name)) for name in ('one', 'two'))
    assert two['mAP'] != one['mAP'] and two['mAP'] > 0.8 * one['mAP'] > 0.05
    assert not grown or two['AP/star'] > 0.5 * one['AP/star'] > 0
