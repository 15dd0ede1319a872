"""The folder of one step: what may be replaced, and what a resumed run must match."""

import json
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ...core import InputError
from ...core.files import read_json
from ...core.owned_folder import OwnedFolder
from ...engine.hooks.branch import BEFORE_UNLABELLED

# The report goes first, since it marks a run as finished. `model.pth` stays until it is replaced.
RUN_FILES = ('report.json', 'report.html', 'plan.json', 'config.py', 'base.pth', 'labels.json')
# These only serve to resume, and are three times the model's size.
TRAINING_STATE: tuple[str, ...] = ('run/iter_*.pth', 'run/epoch_*.pth', 'run/last_checkpoint')
TRAINING_STATE += (f'run/{BEFORE_UNLABELLED}',)
LOGS = ('run/[0-9]*_[0-9]*.py', 'run/[0-9]*_[0-9]*/[0-9]*.log', 'run/[0-9]*_[0-9]*/vis_data/*')
BY_THE_RUNNER = ('shots.json', 'old_shots.json', *TRAINING_STATE, *LOGS)


class OutputFolder(OwnedFolder):
    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.model, self.config, self.run, self._plan, self._report = (
            self.path / name
            for name in ('model.pth', 'config.py', 'run', 'plan.json', 'report.json')
        )

    def check_start(self, inputs: list[Path], overwrite: bool) -> None:
        """Raises an `InputError` if a new run here would destroy anything unasked."""
        taken = self.matching([self.model.name, *RUN_FILES, *BY_THE_RUNNER])
        doomed = {file.resolve() for file in taken}
        for path in inputs:
            if path.resolve() in doomed:
                raise InputError(
                    f'{path} would be overwritten by the result. Choose another --out.'
                )
        if (self.path / 'last_checkpoint').exists():  # The folder's name would mean two models.
            raise InputError(
                f'{self.path} is the work dir of a training run. Choose another --out.'
            )
        self.check_free([*taken, self.run / 'last_checkpoint'])
        if taken and not overwrite:
            finish = '' if self.finished_report() else '--resume to finish it, '
            raise InputError(
                f'{self.path} already holds a run. Use {finish}--overwrite to replace it, or '
                'another --out.'
            )

    def saved_plan(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The plan of the run that began here, which must have had the same arguments."""
        if not (self.owns(self._plan) and self.config.is_file()):
            return None
        plan = read_json(self._plan)
        for name, value in json.loads(json.dumps(arguments)).items():
            if (began := plan['arguments'].get(name)) != value:
                raise InputError(
                    f'The run in {self.path} began with {name} {began!r}, not '
                    f'{value!r}. Resume it with the same arguments, or use --overwrite.'
                )
        return plan

    def check_resume(self, plan: dict[str, Any], digests: dict[str, str]) -> None:
        for name, began in plan['digests'].items():
            if digests.get(name) != began:
                raise InputError(
                    f'The {name} has changed since the run in {self.path} began. Put it back as it '
                    'was, or start again with --overwrite.'
                )
        if not self.finished_report():
            self.check_free([self.model, self._report, self._report.with_suffix('.html')])

    def finished_report(self) -> dict[str, Any] | None:
        return read_json(self._report) if self.owns(self._report) and self.model.is_file() else None

    def begin(self, plan: dict[str, Any]) -> None:
        self.clear()
        self.save_plan(plan)

    def clear(self) -> None:
        """Removes all of an earlier run but its model."""
        self.remove([*RUN_FILES, *BY_THE_RUNNER])

    def save_plan(self, plan: dict[str, Any]) -> None:
        self.write(self._plan.name, json.dumps(plan, indent=1, ensure_ascii=False))

    def save_config(self, cfg: Config) -> None:
        self.write(self.config.name, cfg.pretty_text)
