"""What every command that trains goes through: its folder, resuming, and saving the result."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

from ...checkpoint import checkpoint_path
from ...checkpoint.detector_file import DetectorFile
from ...core import InputError
from ...core.terminal import printable
from ...datasets.readers.annotations import Record
from ...datasets.records import records_of
from ...report.content import Report, as_text
from ..commands import Location, running
from .output_folder import BY_THE_RUNNER, TRAINING_STATE, OutputFolder
from .step import Step
from .training import fit_to_deadline, train


def located(path: Location) -> str:
    return str(path) if '://' in str(path) else str(Path(path).expanduser().absolute())


@dataclass
class Run:
    """`paths`, `options` and `cfg_options` are what a resumed run must be given again."""

    out: Location
    paths: Mapping[str, Location | None]
    options: Mapping[str, Any]
    cfg_options: Mapping[str, Any] | None
    resume: bool
    overwrite: bool
    max_minutes: float | None
    device: str | None
    dry_run: bool

    def __post_init__(self) -> None:
        if self.max_minutes is not None and not self.max_minutes > 0:
            raise InputError(f'max_minutes must be positive, not {self.max_minutes}.')
        if not 0 <= (seed := self.options['seed']) < 2**32:
            raise InputError(f'The seed must be from 0 to {2**32 - 1}, not {seed}.')
        self.folder, self.start = OutputFolder(self.out), time.monotonic()
        self.deadline = self.max_minutes and self.start + 60 * self.max_minutes

    @cached_property
    def arguments(self) -> dict[str, Any]:
        paths = {name: located(path) if path else None for name, path in self.paths.items()}
        return dict(**paths, **self.options, cfg_options=dict(self.cfg_options or {}))

    @property
    def vouched(self) -> Path | None:
        """A config that the user vouched for may name what a checkpoint's own may not."""
        return self.folder.config if self.arguments['config'] else None

    @contextmanager
    def opened(self) -> Iterator[Report | None]:
        """Yields the plan of the run that is to be resumed, if there is one."""
        folder, arguments = self.folder, self.arguments
        with running(None if self.dry_run else folder, self.device):
            plan = folder.saved_plan(arguments) if self.resume and not self.dry_run else None
            if not plan and not self.dry_run:
                models = filter(None, map(arguments.get, ('checkpoint', 'student')))
                inputs = [
                    *map(checkpoint_path, models),
                    *map(arguments.get, (*self.paths, 'encoder')),
                ]
                # A run that died before it had a config has nothing worth keeping.
                replace = self.overwrite or (self.resume and not folder.finished_report())
                folder.check_start([Path(each) for each in inputs if each], replace)
            init_default_scope('mmdet')
            # We print a summary of our own in place of mmengine's log.
            MMLogger.get_instance(f'incfew {self.start}', log_level='ERROR')
            yield plan

    def finished(self, plan: Report, digests: dict[str, str]) -> Report | None:
        """Checks that a run may be resumed. Returns its report if nothing is left to do."""
        self.folder.check_resume(plan, digests)
        if report := self.folder.finished_report():
            print(printable(f'The run in {self.folder.path} is already finished.'))
        return report

    def customise(self, cfg: Config, wanted: Callable[[str], bool] = bool) -> list[str]:
        """Applies the `wanted` keys of `cfg_options`, and says so."""
        options = {key: each for key, each in self.arguments['cfg_options'].items() if wanted(key)}
        for key in options:
            _check_spelling(cfg, key)
        cfg.merge_from_dict(options)
        return [f'Then changed by you: {options}'] if options else []

    def begin(self, step: Step, cfg: Config, plan: Report, deadline: float | None) -> None:
        folder = self.folder
        folder.begin(plan)
        if not step.base.self_contained:
            # Growth and pseudo labels read the classes and the config from `load_from` itself.
            cfg.load_from = str((folder.path / 'base.pth').absolute())
            step.base.save(folder.path / 'base.pth', folder.replacing)
        if deadline:
            plan['reasons'].append(fit_to_deadline(cfg, deadline))
            print(f'  {plan["reasons"][-1]}', flush=True)
            folder.save_plan(plan)
        folder.save_config(cfg)

    def train(self, cfg: Config, plan: Report) -> list[Record]:
        """Saves the model. Returns the records that it trained on."""
        folder = self.folder
        folder.claim(BY_THE_RUNNER)
        runner = train(cfg, folder.run)
        DetectorFile.open(folder.run, self.vouched).save(folder.model, folder.replacing)
        plan['seconds'] = time.monotonic() - self.start
        return list(records_of(runner.train_dataloader.dataset))

    def end(self, report: Report) -> Report:
        self.folder.remove(TRAINING_STATE)
        places = f'Model:  {self.folder.model}\nReport: {self.folder.path / "report.html"}'
        print(printable(f'\n{as_text(report)}\n\n{places}'))
        return report


def print_plan(plan: Report, headline: str) -> None:
    lines = [plan['warning']] if 'warning' in plan else []
    lines += [headline, *(f'  {line}' for line in plan['data'] + plan['notes'])]
    lines += [f'Recipe: {plan["recipe"]}', *(f'  {line}' for line in plan['reasons'])]
    print(printable('\n'.join(lines)), flush=True)


def _check_spelling(node: Any, key: str) -> None:
    """A config takes any new key, so a slip in one would be ignored in silence."""
    for part in key.split('.'):
        if not isinstance(node, Config | dict):
            return
        if part not in node and (alike := get_close_matches(part, list(node), n=1, cutoff=0.9)):
            raise InputError(f'The config has no {part!r} in {key}. Did you mean {alike[0]!r}?')
        node = node.get(part)
