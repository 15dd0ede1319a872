"""The code's path for a GPU, on a pretend one. It shows mixed devices and waits, not speed."""

import json
import os
import subprocess
import sys

import pytest
from helpers import ROOT, tiny_rcnn

from mmdet_incfew.engine import resolve

pytestmark = pytest.mark.xdist_group('gpu')  # So that one worker runs the scenarios.


@pytest.fixture(scope='module')
def results(shapes, yolo_base, rcnn_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp('gpu')
    scripts = (ROOT / 'tests' / name for name in ('pretend_cuda.py', 'gpu_scenarios.py'))
    environment = dict(os.environ, INCFEW_CACHE=str(folder), CUDA_VISIBLE_DEVICES='')
    command = [sys.executable, *scripts, shapes, yolo_base, rcnn_base]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return json.loads((folder / 'results.json').read_text())


def outcome(results, name):
    assert not isinstance(results[name], str), results[name]
    return results[name]


@pytest.mark.parametrize(
    'recipe',
    [
        'auto',
        'frozen',
        'no_train',
        'held_back',
        'tiles_and_improving',
        'first_paper',
        'second_paper',
    ],
)
def test_a_recipe_trains_and_detects(results, recipe):
    assert outcome(results, recipe) > 0


def test_steps_wait_at_most_twice_a_batch(results):
    small, large = outcome(results, 'step_waits')
    assert 0 < small == large <= 2


def test_a_planted_fault_shows(results):
    assert 'mul got tensors on both cuda:0 and the CPU' in results['planted_fault']


def test_training_is_in_bfloat16_and_its_waits_do_not_grow(results):
    found = outcome(results, 'training')
    assert found['precision'] == ['torch.bfloat16', False]
    assert found['iterations'][0] == found['iterations'][1] > 0
    assert found['finite'] == found['key'] == 1


def test_inference_is_in_bfloat16_and_in_batches_that_fit(results):
    found = outcome(results, 'inference')
    assert found['precision'] == 'torch.bfloat16'
    assert found['sizes'] == [4] * 8 and found['metrics']['pascal_voc/mAP'] > 0
    best = [[max(scores) for scores in found[key]] for key in ('whole', 'halved')]
    assert best[0] == pytest.approx(best[1], abs=0.02)


def test_apples_gpu_trains_without_amp(shapes, monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'mps')
    cfg = resolve(tiny_rcnn('base', shapes, 'run', {'optim_wrapper.type': 'AmpOptimWrapper'}))
    assert cfg.optim_wrapper.type == 'OptimWrapper' and 'CpuAmpHook' not in repr(cfg.custom_hooks)
