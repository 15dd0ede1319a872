"""Runs configs through mim, and keeps each finished run's metrics."""

import json
import os
import time
from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config

from mmdet_incfew.apis.mim import Metrics, mim_arguments, run_mim

ROOT = Path(__file__).resolve().parents[1]


def benchmark_parser(description: str | None, name: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint or work dir")
    parser.add_argument('--data-root', default='data/voc-small')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks', name))
    parser.add_argument('--lr', nargs='+', type=float, help="rates to try, for each config's own")
    parser.add_argument('--jobs', type=int, default=2, help='runs at a time, one thread each')
    return parser


def configured_rate(config: Path) -> float:
    return Config.fromfile(config).optim_wrapper.optimizer.lr


def run_once(
    config: Path, work_dir: Path, options: Mapping[str, object], checkpoint: Path | None = None
) -> Metrics:
    """Trains `config`, or tests `checkpoint`, on one thread.

    Returns the last evaluation's metrics, and the wall time as `seconds`. A work dir that holds
    the result of the same command is not run again: delete it after changing code or configs.
    """
    command = mim_arguments(config, work_dir, options, checkpoint)
    saved = work_dir / 'result.json'
    if saved.is_file() and (result := json.loads(saved.read_text()))['command'] == command:
        return result['metrics']
    os.environ['OMP_NUM_THREADS'] = '1'
    start = time.perf_counter()
    metrics = {**run_mim(command, work_dir), 'seconds': time.perf_counter() - start}
    saved.write_text(json.dumps(dict(command=command, metrics=metrics)))
    return metrics
