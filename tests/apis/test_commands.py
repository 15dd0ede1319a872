"""The commands, through mim, from a folder outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import CONFIGS, NEW, ROOT, YOLO_STEP, tiny_rcnn, tiny_yolo, train
from mmengine import load
from PIL import Image

from mmdet_incfew.apis.inspection import load_config, picture_pseudo_labels, print_anchors
from mmdet_incfew.apis.mim import last_metrics
from mmdet_incfew.apis.template_picture import picture_templates
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.engine import resolve
from mmdet_incfew.report.pictures import picture_checkpoints


def mim(*arguments, **kwargs):
    command = [sys.executable, '-m', 'mim', *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **kwargs)


def test_train_and_test_a_config_that_inherits_ours(shapes, rcnn_base):
    Path('mine.py').write_text(f"""
_base_ = 'mmdet_incfew::demo/faster-rcnn_tiny_shapes-step.py'
data_root = {str(shapes.parent)!r}
train_dataloader = dict(dataset=dict(dataset=dict(ann_file='shapes.json')))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='shapes.json', indices=4))
train_cfg = dict(max_iters=22)
""")
    options = ['--cfg-options', f'load_from={rcnn_base}', 'task.new_classes=star']
    result = mim('train', 'mmdet_incfew', 'mine.py', '--amp', '--resume', *options)
    assert result.returncode == 0, result.stderr
    run = Path('work_dirs/mine/star')
    assert list(read_checkpoint(run).classes) == ['circle', 'square', 'triangle', 'star']

    flags = ['--work-dir', 'tested', '--out', 'found.pkl', '--show-dir', 'drawn', '--tta']
    result = mim('test', 'mmdet_incfew', 'mine.py', '--checkpoint', run, *flags)
    assert result.returncode == 0, result.stderr
    assert last_metrics(Path('tested')).keys() == last_metrics(run).keys()
    assert len(load('found.pkl')) == len(list(Path('tested').glob('*/drawn/*'))) == 4


def test_bad_input_gets_one_message():
    config = CONFIGS / YOLO_STEP
    command = [sys.executable, ROOT / 'tools/train.py', config, '--cfg-options', 'load_from=no.pth']
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert 'Error: The checkpoint no.pth does not exist.' in result.stderr
    assert 'Traceback' not in result.stderr
    assert not os.listdir()


@pytest.mark.parametrize('script', ['train.py', 'test.py'])
def test_help_does_not_import_torch(script):
    command = [sys.executable, '-X', 'importtime', ROOT / 'tools' / script, '-h']
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert '--cfg-options' in result.stdout
    assert '--gpus' not in result.stdout  # mim would then pass that flag.
    assert 'torch' not in result.stderr


def test_a_wheel_holds_what_mim_needs(tmp_path, shapes):
    ignored = shutil.ignore_patterns(
        '.*', '*.egg-info', 'build', 'data', 'checkpoints', 'work_dirs'
    )
    shutil.copytree(ROOT, 'source', ignore=ignored)
    # The wheel is built from the source archive, so that MANIFEST.in is tested too.
    subprocess.run(
        [sys.executable, '-m', 'build', '--no-isolation', '--skip-dependency-check', 'source'],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(Path('source/dist').glob('*.whl'))).extractall('site')
    bundled = {
        path.relative_to('site/mmdet_incfew/.mim')
        for path in Path('site/mmdet_incfew/.mim').rglob('*.py')
    }
    assert bundled == {
        path.relative_to(ROOT)
        for name in ('configs', 'tools')
        for path in (ROOT / name).rglob('*.py')
    }

    Path('mine.py').write_text(f"""
_base_ = 'mmdet_incfew::incremental/yolov3_d53_140e_voc07-base.py'
task = dict(new_classes={NEW})
train_dataloader = dict(dataset=dict(ann_file={str(shapes)!r}))
""")
    result = mim(
        'run',
        'mmdet_incfew',
        'cluster_anchors',
        'mine.py',
        env={**os.environ, 'PYTHONPATH': str(tmp_path / 'site')},
    )
    assert 'site/mmdet_incfew/.mim/tools/cluster_anchors.py' in result.stdout
    assert 'base_sizes=[[(' in result.stdout, result.stderr


def test_printed_anchors_are_a_config_line_with_the_largest_first(shapes, tmp_path, capsys):
    cfg = tiny_yolo(
        'incremental/small/yolov3_mbv2_20e_voc-small-base.py',
        shapes,
        tmp_path,
        {'task.new_classes': NEW},
    )
    print_anchors(resolve(cfg), 256)
    Path('anchors.py').write_text(capsys.readouterr().out.splitlines()[-1])
    levels = load_config('anchors.py').model.bbox_head.anchor_generator.base_sizes
    sides = [width for level in reversed(levels) for width, _ in level]
    assert sides == sorted(sides)
    assert 48 <= sides[0] < sides[-1] <= 96  # Shapes are 24 to 48 pixels wide in 128.


def test_pictures(shapes, rcnn_base, tmp_path):
    options = {'load_from': rcnn_base, 'train_dataloader.dataset.score_thr': 0.06}
    picture_pseudo_labels(
        resolve(tiny_rcnn('step', shapes, tmp_path, options)), Path('labels.png'), 2, 0
    )
    cfg = tiny_rcnn('shots', shapes, tmp_path / 'run', {'load_from': rcnn_base, 'task.shots': 2})
    train(cfg)
    cfg.update(load_from='run', train_dataloader=None)
    picture_templates(resolve(cfg), Path('templates.png'), 5)
    image = shapes.with_suffix('') / '0000.jpg'
    picture_checkpoints({'$\\bad{': rcnn_base, 'after': 'run'}, [image], 0.1, Path('compared.png'))
    for name in ('labels', 'templates', 'compared'):
        assert len(Image.open(f'{name}.png').getcolors(10**6)) > 100
