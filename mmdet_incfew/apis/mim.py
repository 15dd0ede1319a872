"""Runs `mim train` and `mim test` as a user would, for the demo and the benchmarks."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

Metrics = dict[str, float]


def mim_arguments(
    config: Path, work_dir: Path, options: Mapping[str, object], checkpoint: Path | None = None
) -> list[str]:
    """What follows `mim` to train `config`, or to test `checkpoint` with it."""
    arguments = ['test' if checkpoint else 'train', 'mmdet_incfew', str(config)]
    arguments += ['--checkpoint', str(checkpoint)] if checkpoint else []
    arguments += ['--work-dir', str(work_dir), '--cfg-options']
    return arguments + [f'{key}={value}' for key, value in options.items()]


def run_mim(arguments: list[str], work_dir: Path) -> Metrics:
    """Sends the output to `work_dir/output.log`, and returns the last evaluation's metrics."""
    work_dir.mkdir(parents=True, exist_ok=True)
    log = work_dir / 'output.log'
    with log.open('w') as output:
        command = [sys.executable, '-m', 'mim', *arguments]
        if subprocess.run(command, stdout=output, stderr=subprocess.STDOUT).returncode:
            raise RuntimeError(f'mim {arguments[0]} failed: see {log}')
    return last_metrics(work_dir)


def last_metrics(work_dir: Path) -> Metrics:
    """Of the newest run in `work_dir`, without the metric's prefix."""
    run = max(path for path in work_dir.glob('[0-9]*_[0-9]*') if path.is_dir())
    scalars = run / 'vis_data' / 'scalars.json'
    log = scalars if scalars.is_file() else run / f'{run.name}.json'
    last = json.loads(log.read_text('utf-8').splitlines()[-1])
    return {key.partition('/')[2]: value for key, value in last.items() if '/' in key}
