"""What `add_classes` makes of overlapping sets, a used folder and the program around it."""

import multiprocessing
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import for_testing, tiny_rcnn, train
from label_sets import coco, photo, photos, voc
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine.config import Config
from mmengine.registry import DefaultScope, init_default_scope

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.apis.commands import parse_cfg_options
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.engine.hooks.progress import ProgressHook


def add(base, data='data', out='out', **options):
    return add_classes(base, data, out, **{'encoder': 'own', 'no_train': True, **options})


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob('*') if file.is_file()}


def test_an_image_in_both_sets_is_not_trained_on(rcnn_base):
    voc(images := photos('data', 4))
    voc([*photos('val', 1), Path(shutil.copy(images[3], 'val/copy.jpg'))])
    report = add(rcnn_base, val='val')
    assert 'warning' not in report and '3 images' in report['data'][0]
    assert len(train(Config.fromfile('out/config.py')).train_dataloader.dataset) == 3


def test_one_unsplit_set_for_both_is_the_reports_first_line(rcnn_base, capsys):
    voc(photos('data', 2))
    report = add(rcnn_base, val='data')
    assert next(iter(report)) == 'warning' and 'are the training images' in report['warning']
    assert capsys.readouterr().out.startswith(report['warning'])
    page = Path('out/report.html').read_text()
    assert page.index(report['warning']) < page.index('<h1>')


def test_crowds_alone_are_named(rcnn_base):
    coco('data/a.json', [image.name for image in photos('data', 3)], iscrowd=1)
    with pytest.raises(InputError, match=r'All 3 boxes .* crowds'):
        add(rcnn_base)


@pytest.mark.parametrize('seed', range(6))
def test_whatever_the_folder_holds_none_of_it_is_lost(rcnn_base, seed):
    voc(photos('data', 2))
    rng = random.Random(seed)
    if seed % 2:
        add(rcnn_base)
    names = ['notes.txt', 'run/notes.txt', 'run/best.pth', 'run/2020_1/mine.txt']
    fatal = ['plan.json', 'report.html', 'model.pth', 'config.py', 'run/iter_9.pth', 'shots.json']
    theirs = [Path('out', name) for name in names + rng.sample(fatal, seed // 2)]
    for file in theirs:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text('{"arguments": {}}')
    before = contents('out')
    if seed < 2:
        assert add(rcnn_base, overwrite=True)['new_classes'] == ['block']
    else:
        with pytest.raises(InputError, match='not ours'):
            add(rcnn_base, overwrite=True)
        assert contents('out') == before
    assert all(file.read_bytes() == before[file] for file in theirs)


def test_a_result_does_not_replace_its_own_base(rcnn_base):
    voc(photos('data', 2))
    voc(photos('tiles', 2), 'tile')
    add(rcnn_base, out='data/out')
    before = contents('data')
    with pytest.raises(InputError, match='would be overwritten'):
        add('data/out', 'tiles', 'data/out', overwrite=True)
    assert contents('data') == before
    assert '2 images, 2 boxes' in add(rcnn_base, dry_run=True)['data'][0]


def other_weights(base):
    content = read_checkpoint(base).content
    content['state_dict']['roi_head.bbox_head.fc_cls.bias'] += 1
    torch.save(content, base)


@pytest.mark.parametrize(
    ('change', 'what'),
    [
        (lambda: voc([Path('data/0.jpg')], box=[1, 1, 50, 50]), 'data'),
        (lambda: photo('data/0.jpg', [1, 1, 50, 50]), 'data'),
        (lambda: other_weights('base.pth'), 'base checkpoint'),
    ],
)
def test_resuming_refuses_what_has_changed(rcnn_base, monkeypatch, change, what):
    def interrupt(*args):
        raise KeyboardInterrupt

    voc(photos('data', 2))
    shutil.copy(rcnn_base, 'base.pth')
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(ProgressHook, 'before_train', interrupt)
        add('base.pth')
    change()
    with pytest.raises(InputError, match=f'The {what} has changed'):
        add('base.pth', resume=True)


def test_the_caller_keeps_its_state(rcnn_base):
    def state():
        draws = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        scope = DefaultScope.get_current_instance().scope_name
        return draws, scope, multiprocessing.get_start_method(allow_none=True)

    voc(photos('data', 2))
    init_default_scope('mmengine')
    before = state()
    add(rcnn_base)
    assert state() == before


def test_mmdets_own_calls_give_the_grown_model_or_refuse(shapes, rcnn_base):
    add(rcnn_base, shapes, classes='star')
    image = str(shapes.with_suffix('') / '0000.jpg')
    expected = pytest.approx([box['score'] for box in detect('out', image)], abs=1e-3)
    model = init_detector('out/config.py', 'out/model.pth', device='cpu')
    assert inference_detector(model, image).pred_instances.scores.tolist() == expected
    inferencer = DetInferencer('out/config.py', 'out/model.pth', show_progress=False)
    assert inferencer(image)['predictions'][0]['scores'] == expected
    with pytest.raises(NotImplementedError, match="mode='predict'"):
        model(torch.zeros(1, 3, 64, 64), mode='tensor')
    with pytest.raises(InputError, match='model with added classes'):
        init_detector(read_checkpoint(rcnn_base).config, 'out/model.pth', device='cpu')


def test_the_report_and_mim_test_agree_on_boxes_that_leave_the_image(yolo_base):
    voc(photos('data', 2), 'tile')
    voc(photos('val', 6), 'circle', [0, 0, 160, 120])
    report = add(yolo_base, val='val', recipe='frozen')
    metrics = for_testing(Config.fromfile('out/config.py'), 'out').test()
    assert metrics['pascal_voc/AP/circle'] == pytest.approx(report['classes'][0]['ap_after'])
    assert metrics['pascal_voc/AP/circle'] > 0


def test_more_shots_refuse_old_data_and_join_a_task(shapes, rcnn_base):
    add(rcnn_base, shapes, classes='star')
    with pytest.raises(InputError, match='--old-data serves new classes'):
        add('out', shapes, 'more', classes='star', old_data=shapes)
    branch = dict(encoder='own', train=False, more_shots=['star'])
    options = {'load_from': 'out', 'task.new_classes': 'cross', 'branch': branch}
    train(tiny_rcnn('base', shapes, 'run', options))
    before, after = (
        read_checkpoint(n).weights['steps.step1.templates.counts'] for n in ('out', 'run')
    )
    assert after == 2 * before
    init_detector(next(Path('run').glob('*.py')), read_checkpoint('run').path, device='cpu')


def test_an_option_keeps_the_spaces_inside_a_name():
    parsed = parse_cfg_options(['a=[hard hat, vest ]', 'b=my  photos/x', 'c=( 1, 2 )'])
    assert parsed == dict(a=['hard hat', 'vest'], b='my  photos/x', c=(1, 2))
