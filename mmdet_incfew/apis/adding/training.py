"""Runs a step's config in this process."""

import copy
import json
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook

from ...core import InputError
from ...core.config_tree import nodes_of_type
from ...engine import IncFewRunner
from ...engine.hooks.progress import ProgressHook
from ...engine.resolve_schedule import scale_length

PROBE_ITERATIONS = 6
SPARE = 0.85  # Of the time left; saving and the report take the rest.


def train(cfg: Config, work_dir: Path) -> IncFewRunner:
    """Goes on from the last checkpoint in `work_dir`, if there is one."""
    cfg = Config(cfg.to_dict())
    cfg.update(work_dir=str(work_dir), resume='auto', log_level='ERROR')
    for draw, name in zip(
        nodes_of_type(cfg.train_dataloader, 'KShotDataset'), ('shots', 'old_shots'), strict=False
    ):
        draw['save_to'] = str(work_dir.with_name(f'{name}.json'))
    runner = IncFewRunner.from_cfg(cfg)
    runner.register_hook(progress := ProgressHook())
    try:
        runner.train()
    finally:
        progress.stop()
    return runner


def losses(work_dir: Path) -> list[tuple[int, float]]:
    """The logged loss by iteration, over every resumed part of a run."""
    logs = sorted(work_dir.glob('*/vis_data/scalars.json'))
    lines = (line for log in logs for line in log.read_text('utf-8').splitlines(keepends=True))
    # A kill may cut the last.
    entries = (json.loads(line) for line in lines if line.endswith('\n'))
    return sorted({entry['step']: entry['loss'] for entry in entries if 'loss' in entry}.items())


class _ProbeDone(Exception):
    pass


class _Probe(Hook):
    def __init__(self) -> None:
        self.starts: list[float] = []

    def before_train_iter(self, *args: Any, **kwargs: Any) -> None:
        self.starts.append(time.perf_counter())
        if len(self.starts) > PROBE_ITERATIONS:
            raise _ProbeDone


def fit_to_deadline(cfg: Config, deadline: float) -> str:
    """Times a few iterations of the last freeze stage, and shortens `cfg` if it must. Says how."""
    trial = copy.deepcopy(cfg)
    for hook in nodes_of_type(trial.get('custom_hooks'), 'FreezeScheduleHook'):
        hook['stages'] = [{**hook['stages'][-1], 'begin': 0}]
    trial.log_level = 'ERROR'
    if 'branch' in trial:
        trial.branch.most_views = 1
    with TemporaryDirectory() as trial.work_dir:
        runner = IncFewRunner.from_cfg(trial)
        runner.register_hook(probe := _Probe())
        try:
            runner.train()
        except _ProbeDone:
            seconds = median(end - start for start, end in pairwise(probe.starts))
        else:
            return 'The whole schedule fits the time budget.'
    affordable = SPARE * (deadline - time.monotonic()) / seconds
    if affordable >= runner.max_iters:
        return 'The whole schedule fits the time budget.'
    if affordable < PROBE_ITERATIONS:
        raise InputError(
            f'The time budget leaves no time to train: an iteration takes {seconds:.2g} s.'
        )
    scale_length(cfg, affordable / runner.max_iters)
    return (
        f'Cut to {affordable / runner.max_iters:.0%} of that for the time budget, at '
        f'{seconds:.2g} s an iteration.'
    )
