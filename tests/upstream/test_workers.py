"""Loader workers that do not fork start with no module imported."""

import subprocess
import sys
from pathlib import Path

import torch
from helpers import ROOT, loosely_scored, tiny_rcnn
from mmengine import load

from mmdet_incfew.checkpoint import read_checkpoint


def run(script, *arguments):
    command = [sys.executable, ROOT / 'tools' / script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_each_start_method_trains_and_tests_alike(shapes, rcnn_base):
    results = []
    for method in ('fork', 'forkserver', 'spawn'):
        options = {'load_from': rcnn_base, 'env_cfg.mp_cfg.mp_start_method': method}
        cfg = loosely_scored(tiny_rcnn('step', shapes, method, options))
        cfg.train_dataloader.num_workers = cfg.test_dataloader.num_workers = 1
        # A dataset of mmdet's own, whose unpickling does not import us.
        cfg.test_dataloader.dataset.update(
            type='CocoDataset', data_root=str(shapes.parent), data_prefix=dict(img='shapes')
        )
        cfg.dump('config.py')
        run('train.py', 'config.py')
        run('test.py', 'config.py', method, '--out', 'found.pkl')
        scores = [image['pred_instances']['scores'] for image in load('found.pkl')]
        results.append((read_checkpoint(method).weights, scores))
    assert all(map(len, results[0][1]))
    if not torch.cuda.is_available():  # A GPU adds in no fixed order.
        for other in results[1:]:
            torch.testing.assert_close(other, results[0], atol=0, rtol=0)


def test_a_script_without_a_main_guard_runs_once(shapes, rcnn_base):
    Path('script.py').write_text(
        'import multiprocessing\n'
        'from mmdet_incfew.datasets.readers import read_annotations\n'
        'from mmdet_incfew.evaluation.scoring import score_detections\n'
        'from mmdet_incfew.inference import Predictor\n'
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "print('started')\n"
        f'data = read_annotations([{str(shapes)!r}])\n'
        f'found = Predictor({rcnn_base!r}).predict(data.records)\n'
        'score_detections(data.records, found, data.classes)\n'
    )
    result = subprocess.run([sys.executable, 'script.py'], capture_output=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, b'started\n'), result.stderr
