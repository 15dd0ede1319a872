"""A run can be killed at any point, and two can share a cache."""

import json
import signal
from pathlib import Path

import pytest
import torch
from helpers import QUICK
from killing import start_add

from mmdet_incfew import add_classes
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.engine.hooks import FreezeScheduleHook
from mmdet_incfew.inference import Predictor

ITERATION = 'mmdet_incfew.engine.hooks.finite.FiniteHook.after_train_iter'
EVERY_TWO = {
    'train_cfg.max_iters': 6,
    'default_hooks.checkpoint.interval': 2,
    'param_scheduler': [],
}
STAGES = [dict(train='*.fc_cls'), dict(begin=3, freeze='backbone')]


@pytest.fixture
def runs(shapes, yolo_base, rcnn_base):
    """Arguments and options, by recipe."""
    write_shapes(Path('stars.json'), 24, ['star'], seed=5)
    two_epochs = {'train_cfg.max_epochs': 2, 'custom_hooks.0.stages.1.begin': 1}
    staged = {**EVERY_TWO, 'custom_hooks.0.stages': STAGES, 'custom_hooks.0.by_epoch': False}
    shots = dict(classes='star', shots=3)
    return dict(
        incremental=((yolo_base, 'stars.json'), dict(recipe='paper', cfg_options=two_epochs)),
        fsoic=(
            (rcnn_base, shapes),
            dict(shots, recipe='paper', old_data=shapes, cfg_options=staged),
        ),
        auto=((rcnn_base, shapes), dict(shots, encoder='own', cfg_options=QUICK | EVERY_TWO)),
    )


def files(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob('*')}


KILLS = {
    # The recipe, after which call, and the stages that the resumed run must enter.
    'labelling': ('incremental', 'mmdet_incfew.inference.detection_cache._pack', 24 + 12, [0, 1]),
    'before the switch': ('incremental', ITERATION, 1, [0, 1]),
    'after the switch': ('incremental', ITERATION, 3, [1]),
    'caching views': ('fsoic', 'mmdet_incfew.models.detectors.view_cache._digest', 3, [0, 3]),
    'before an iteration switch': ('fsoic', ITERATION, 3, [0, 3]),
    'after an iteration switch': ('fsoic', ITERATION, 5, [3]),
    'encoding': ('auto', 'mmdet_incfew.branch.bank.MapBank.add', 2, []),
    'saving a checkpoint': ('auto', 'mmengine.runner.runner.save_checkpoint', 2, []),
    'saving the model': ('auto', 'pathlib.Path.write_bytes', 1, []),
}


@pytest.mark.parametrize('kill', KILLS)
def test_a_killed_run_resumes(kill, runs, monkeypatch):
    recipe, target, calls, stages = KILLS[kill]
    arguments, options = runs[recipe]
    process = start_add(target, calls, *arguments, 'out', device='cpu', **options)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    for saved in Path('out').rglob('[!.]*.pth'):
        read_checkpoint(saved)
    shots = {file: file.read_text() for file in Path('out').glob('*shots.json')}
    assert bool(shots) == ('shots' in options)

    entered, enter = [], FreezeScheduleHook._enter
    monkeypatch.setattr(
        FreezeScheduleHook, '_enter', lambda *args: entered.append(args[1].begin) or enter(*args)
    )
    report = add_classes(*arguments, 'out', resume=True, device='cpu', **options)
    assert entered == stages
    assert shots == {file: file.read_text() for file in shots}
    assert report == json.loads(Path('out/report.json').read_text())
    assert read_checkpoint('out').classes[-1] == 'star'
    assert [file.name for file in Path('out').rglob('.*')] == ['.incfew-files']

    finished = files('out')
    assert add_classes(*arguments, 'out', resume=True, device='cpu', **options) == report
    assert files('out') == finished


@pytest.mark.parametrize('recipe', ['incremental', 'auto'])
def test_two_runs_at_once_and_a_later_one_share_a_cache_and_agree(recipe, runs, monkeypatch):
    arguments, options = runs[recipe]
    processes = [start_add(ITERATION, 0, *arguments, o, device='cpu', **options) for o in 'ab']
    for process in processes:
        process.join()
        assert process.exitcode == 0
    monkeypatch.setattr(Predictor, 'model', property(lambda _: pytest.fail('Done again.')))
    add_classes(*arguments, 'warm', device='cpu', **options)
    for other in 'ab':
        weights = (read_checkpoint(name).weights for name in ('warm', other))
        torch.testing.assert_close(*weights, atol=0, rtol=0)
