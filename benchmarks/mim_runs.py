"""Runs configs through mim, and keeps each finished run's metrics."""

import json
import os
import time
from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path

from mmdet_incfew.apis.mim import Metrics, mim_arguments, run_mim

ROOT = Path(__file__).resolve().parents[1]
SHOWN_SCORE = 0.3


def benchmark_parser(description: str | None, name: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint or work dir")
    parser.add_argument('--data-root', default='data/voc-small')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks', name))
    parser.add_argument('--lr', nargs='+', type=float, help="rates to try, for each config's own")
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--jobs', type=int, default=2, help='runs at a time, one thread each')
    return parser


def run_once(
    config: Path, work_dir: Path, options: Mapping[str, object], checkpoint: Path | None = None
) -> Metrics:
    """Trains `config`, or tests `checkpoint`, on one thread.

    Returns the last evaluation's metrics, and the wall time as `seconds`. A work dir that holds
    the result of the same command is not run again: delete it after changing code or configs.
    """
    command = mim_arguments(Path(os.path.relpath(config)), work_dir, options, checkpoint)
    saved = work_dir / 'result.json'
    if saved.is_file() and (result := json.loads(saved.read_text()))['command'] == command:
        return result['metrics']
    os.environ['OMP_NUM_THREADS'] = '1'
    start = time.perf_counter()
    metrics = {**run_mim(command, work_dir), 'seconds': time.perf_counter() - start}
    saved.write_text(json.dumps(dict(command=command, metrics=metrics)))
    return metrics


def train_and_test(
    config: Path, work_dir: Path, options: Mapping[str, object], trained: Path | None = None
) -> Metrics:
    """`mim test` on the last checkpoint of `mim train`, or on that in `trained`."""
    if not trained:
        unvalidated = dict.fromkeys(('val_dataloader', 'val_cfg', 'val_evaluator'))
        run_once(config, work_dir, {**options, **unvalidated})
    options = {**options, 'test_evaluator.score_thr': SHOWN_SCORE}
    return run_once(config, work_dir / 'test', options, trained or work_dir)
