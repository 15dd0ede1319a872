import json
import re
import shutil
import subprocess
import sys
from html import escape
from pathlib import Path

import helpers
import pytest
import torch
from helpers import CONFIGS, NEW, OLD, YOLO_STEP, for_testing, train
from mmdet.registry import MODELS
from mmengine.config import Config

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.checkpoint.model_zoo import zoo_config
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.engine.hooks.progress import ProgressHook
from mmdet_incfew_cli import main

QUICK = {'train_cfg.max_iters': 4, 'default_hooks.checkpoint.interval': 2, 'param_scheduler': []}
ODD_NAME = '<b>"é猫 {{fileDirname}} [red]$x$\\'


def quickly(*arguments, **kwargs):
    if kwargs.get('recipe') == 'paper':
        return add_classes(*arguments, cfg_options=QUICK, **kwargs)
    options = dict(encoder='own', cfg_options=helpers.QUICK | QUICK)
    return add_classes(*arguments, **options | kwargs)


@pytest.fixture(scope='module')
def stars(tmp_path_factory):
    """More than a few stars, among unlabelled circles."""
    path = tmp_path_factory.mktemp('stars') / 'stars.json'
    write_shapes(path, 30, ['circle', 'star'], ['star'], seed=5)
    return path


def test_three_steps_each_from_the_last_model_alone(shapes, rcnn_base):
    model = shutil.copy(rcnn_base, 'model.pth')
    for name in ('star', 'cross', 'diamond'):
        quickly(model, shapes, 'out', classes=name)
        shutil.move('out/model.pth', model)
        shutil.rmtree('out')
    assert [list(step) for step in read_checkpoint(model).history] == [
        OLD,
        ['star'],
        ['cross'],
        ['diamond'],
    ]
    assert {'star', 'cross', 'diamond'} <= {
        box['label'] for box in detect(model, shapes.with_suffix(''), score_thr=0)
    }


def test_the_config_trains_and_tests_to_the_reported_figures(shapes, stars, rcnn_base):
    report = quickly(rcnn_base, stars, 'out', val=shapes)
    assert report == json.loads(Path('out/report.json').read_text('utf-8'))
    assert re.search(r'^Validation: .* Left out: \d+ boxes of .*cross \(', report['data'][1])
    cfg = Config.fromfile('out/config.py')
    train(cfg)
    again = read_checkpoint('work_dirs/config').weights
    if not torch.cuda.is_available():
        torch.testing.assert_close(again, read_checkpoint('out/model.pth').weights, atol=0, rtol=0)
    metrics = for_testing(cfg, 'out/model.pth').test()
    assert metrics['pascal_voc/old_mAP'] == pytest.approx(
        report['means']['old']['ap_after'], abs=1e-3
    )
    assert report['means']['old']['ap_before'] > 0


@pytest.mark.parametrize('with_val', [False, True])
def test_without_true_old_boxes_there_is_agreement_and_no_false_zero(
    stars, rcnn_base, monkeypatch, with_val
):
    monkeypatch.setattr('mmdet_incfew.apis.adding.results.CONFIDENT', 0.06)
    old = quickly(rcnn_base, stars, 'out', recipe='frozen', val=stars if with_val else None)[
        'means'
    ]['old']
    assert old['ap_before'] is old['ap_after'] is None
    assert old['agreement'] == pytest.approx(1)


def test_an_odd_class_name_stays_text(stars, rcnn_base, capsys):
    shutil.copytree(stars.parent, 'data')
    Path('data/stars.json').write_text(stars.read_text().replace('"star"', json.dumps(ODD_NAME)))
    quickly(rcnn_base, 'data/stars.json', 'out')
    printed = capsys.readouterr().out
    assert f'Adding {ODD_NAME} to' in printed and f'| {ODD_NAME} ' in printed
    page = Path('out/report.html').read_text('utf-8')
    assert '<b>' not in page and escape(ODD_NAME).replace('&quot;', '&#34;') in page
    assert 'src="http' not in page and 'href="http' not in page
    assert Config.fromfile('out/config.py').test_dataloader.dataset.metainfo.classes[-1] == ODD_NAME
    stored = Config.fromstring(read_checkpoint('out/model.pth').meta['cfg'], '.py')
    assert stored.test_dataloader.dataset.metainfo.classes[-1] == ODD_NAME
    found = detect('out/model.pth', 'data/stars/0000.jpg', score_thr=0, out='drawn')
    assert ODD_NAME in {box['label'] for box in found}


def test_a_result_is_kept_unless_asked_and_an_interrupted_run_resumes(
    stars, rcnn_base, monkeypatch
):
    def interrupt(self, runner, **kwargs):
        if runner.iter == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(ProgressHook, 'after_train_iter', interrupt)
        quickly(rcnn_base, stars, 'out', resume=True)
    with pytest.raises(InputError, match='already holds a run'):
        quickly(rcnn_base, stars, 'out')
    with pytest.raises(InputError, match='began with seed 0, not 1'):
        quickly(rcnn_base, stars, 'out', resume=True, seed=1)
    iterations = []
    monkeypatch.setattr(
        ProgressHook, 'after_train_iter', lambda _, runner, **kw: iterations.append(runner.iter)
    )
    report = quickly(rcnn_base, stars, 'out', resume=True)
    assert quickly(rcnn_base, stars, 'out', resume=True) == report
    assert iterations == [2, 3]

    with pytest.raises(InputError, match='would be overwritten'):
        quickly('out/model.pth', stars, 'out', overwrite=True)
    assert quickly(rcnn_base, stars, 'out', overwrite=True, seed=1)['arguments']['seed'] == 1
    Path('mine').mkdir()
    Path('mine/config.py').write_text('my own')
    with pytest.raises(InputError, match='not ours'):
        quickly(rcnn_base, stars, 'mine', overwrite=True)


def test_paper_on_the_small_yolo_is_the_small_paper_recipe(stars, yolo_base):
    base = DetectorFile.open(yolo_base)
    base.schedule = dict(max_epochs=20)
    base.test_pipeline[1]['scale'] = (256, 256)
    base.save(Path('base.pth'))
    add_classes(
        'base.pth',
        stars,
        'out',
        recipe='paper',
        cfg_options={'train_dataloader.num_batch_per_epoch': 1},
    )
    ours, shipped = Config.fromfile('out/config.py'), Config.fromfile(CONFIGS / YOLO_STEP)
    for key in ('optim_wrapper', 'param_scheduler', 'custom_hooks', 'train_cfg'):
        assert ours[key] == shipped[key]
    assert ours.train_dataloader.batch_size == shipped.train_dataloader.batch_size
    assert (
        ours.train_dataloader.dataset.dataset.pipeline
        == shipped.train_dataloader.dataset.dataset.pipeline
    )
    for part, key in (('backbone', 'type'), ('backbone', 'cbam_stages'), ('bbox_head', 'type')):
        assert ours.model[part][key] == shipped.model[part][key]
    assert detect('out/model.pth', stars.with_suffix('') / '0000.jpg')


def test_paper_with_shots_and_old_data_is_fsoic(shapes, stars, rcnn_base):
    with pytest.raises(InputError, match='Neither paper covers a FasterRCNN'):
        quickly(rcnn_base, stars, 'out', recipe='paper', shots=2)
    quickly(rcnn_base, stars, 'out', recipe='paper', shots=2, old_data=shapes)
    assert read_checkpoint('out/model.pth').weights['roi_head.templates.counts'].tolist() == [
        0,
        0,
        0,
        2,
    ]
    for name, classes in (('shots', ['star']), ('old_shots', OLD)):
        saved = json.loads(Path(f'out/{name}.json').read_text())['classes']
        assert {name: len(shots) for name, shots in saved.items()} == dict.fromkeys(classes, 2)
    # The next step keeps that template.
    quickly('out/model.pth', shapes, 'next', classes='cross')
    assert read_checkpoint('next/model.pth').weights['base.roi_head.templates.counts'][3] == 2


def test_unlabelled_old_images_join_the_training_set(shapes, stars, rcnn_base):
    report = quickly(rcnn_base, stars, 'out', shots=1, old_data=shapes.with_suffix(''))
    assert report['recipe'] == 'auto'
    assert len(train(Config.fromfile('out/config.py')).train_dataloader.dataset) == 1 + 16


def test_a_time_budget_shortens_the_whole_schedule(stars, rcnn_base, monkeypatch):
    clock = iter(range(10**6))  # Each iteration takes a second.
    monkeypatch.setattr(
        'mmdet_incfew.apis.adding.training.time',
        type('Time', (), dict(perf_counter=lambda: next(clock), monotonic=lambda: 0)),
    )
    for module in ('running', 'teaching'):
        stopped = type('Time', (), dict(monotonic=lambda: 0))
        monkeypatch.setattr(f'mmdet_incfew.apis.adding.{module}.time', stopped)
    monkeypatch.setattr('mmdet_incfew.apis.adding.branch_recipe._seconds_a_view', lambda *_: 1)
    add_classes(rcnn_base, stars, 'out', max_minutes=0.8, encoder='own')
    cfg = Config.fromfile('out/config.py')
    assert (cfg.branch.most_views, cfg.train_cfg.max_iters, cfg.param_scheduler[0].end) == (
        24,
        20,
        1,
    )


def test_a_checkpoint_without_config_or_classes_takes_them_from_a_file(stars, rcnn_base):
    checkpoint = read_checkpoint(rcnn_base)
    Path('config.py').write_text(checkpoint.meta['cfg'])
    torch.save(checkpoint.weights, 'bare.pth')
    with pytest.raises(InputError, match='--config'):
        quickly('bare.pth', stars, 'out')
    assert quickly('bare.pth', stars, 'out', config='config.py')['old_classes'] == OLD


def test_a_model_zoo_file_is_known_by_its_name(stars):
    name = 'yolov3_mobilenetv2_320_300e_coco_20210719_215349-d18dff72.pth'
    assert zoo_config(name).name == 'yolov3_mobilenetv2_8xb24-320-300e_coco.py'
    assert zoo_config('model.pth') is None
    weights = MODELS.build(Config.fromfile(zoo_config(name)).model).state_dict()
    torch.save(dict(state_dict=weights, meta=dict(config='raise SystemExit')), name)
    plan = add_classes(name, stars, 'out', dry_run=True)
    assert (len(plan['old_classes']), plan['new_classes']) == (80, ['star'])
    assert not Path('out').exists()


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(classes='stra'), "Did you mean 'star'"),
        (dict(classes='circle'), 'nothing to add'),
        (dict(classes=NEW, shots=100), 'Too few boxes for 100 shots: star has'),
        (dict(no_train=True, recipe='paper'), 'The papers train'),
        (dict(shots=0), 'must be positive'),
        (dict(encoder='dinov2'), 'not an encoder or a file'),
        (dict(encoder='test_vit2'), 'Use --encoder own'),
        (dict(encoder='own', recipe='paper'), 'no encoder'),
        (dict(cfg_options={'train_cfg.max_iter': 1}), "mean 'max_iters'"),
        (dict(device='tpu'), 'no device'),
        (dict(val='absent'), 'do not exist'),
    ],
)
def test_bad_input_writes_nothing(shapes, rcnn_base, options, message):
    with pytest.raises(InputError, match=message):
        add_classes(rcnn_base, shapes, 'out', **options)
    assert not Path('out').exists()


def test_the_command_line(stars, rcnn_base, capsys):
    options = ['--cfg-options', 'train_cfg.max_iters=2', 'param_scheduler=[]', 'branch.size=96']
    main(
        ['add', rcnn_base, str(stars), '--out', 'out', '--shots', '3', '--encoder', 'own', *options]
    )
    image = stars.with_suffix('') / '0000.jpg'
    main(['detect', 'out', str(image), '--json', 'found.json', '--score-thr', '0'])
    assert json.loads(Path('found.json').read_text()) == detect('out/model.pth', image, score_thr=0)
    with pytest.raises(SystemExit, match='Error: out already holds a run'):
        main(['add', rcnn_base, str(stars), '--out', 'out'])


@pytest.mark.parametrize(
    ('arguments', 'status'), [(['--help'], 0), (['detect', 'typo.pth', '.'], 2)]
)
def test_help_and_typos_do_not_import_torch(arguments, status):
    script = Path(sys.executable).with_name('incfew')
    result = subprocess.run(
        [sys.executable, '-X', 'importtime', script, *arguments], capture_output=True, text=True
    )
    assert result.returncode == status
    assert 'argparse' in result.stderr and 'torch' not in result.stderr
