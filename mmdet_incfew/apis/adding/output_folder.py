"""The folder of one step: what may be overwritten, and what a resumed run must match."""

import json
import shutil
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ...checkpoint.embedded_config import config_text
from ...core import InputError
from ...core.files import drop_partials, read_json, write_text

# The report goes first, since it marks a run as finished. `model.pth` stays until it is replaced.
RUN_FILES = (
    'report.json',
    'report.html',
    'plan.json',
    'config.py',
    'shots.json',
    'old_shots.json',
    'base.pth',
)


class OutputFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.model, self.config, self.run = (
            self.path / name for name in ('model.pth', 'config.py', 'run')
        )
        self._plan = self.path / 'plan.json'

    def check_free(self, inputs: list[Path], overwrite: bool) -> None:
        """Raises an `InputError` if a new run here would destroy anything unasked."""
        ours = [self.model, self.run, *(self.path / name for name in RUN_FILES)]
        existing = next(
            path for path in (self.path, *self.path.absolute().parents) if path.exists()
        )
        if not existing.is_dir():
            raise InputError(f'{existing} is a file, so the result cannot go in {self.path}.')
        for path in inputs:
            if any(path.resolve().is_relative_to(own.resolve()) for own in ours):
                raise InputError(
                    f'{path} would be overwritten by the result. Choose another --out.'
                )
        taken = [path.name for path in ours if path.exists()]
        if taken and not self._plan.exists():
            raise InputError(
                f'{self.path} holds {", ".join(taken)}, which is not ours. Choose another --out.'
            )
        if taken and not overwrite:
            finish = '' if self.finished_report() else '--resume to finish it, '
            raise InputError(
                f'{self.path} already holds a run. Use {finish}--overwrite to replace it, or '
                'another --out.'
            )

    def saved_plan(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The plan of the run that began here, which must have had the same arguments."""
        if not (self._plan.is_file() and self.config.is_file()):
            return None
        plan = read_json(self._plan)
        for name, value in json.loads(json.dumps(arguments)).items():
            if (began := plan['arguments'].get(name)) != value:
                raise InputError(
                    f'The run in {self.path} began with {name} {began!r}, not '
                    f'{value!r}. Resume it with the same arguments, or use --overwrite.'
                )
        return plan

    def finished_report(self) -> dict[str, Any] | None:
        report = self.path / 'report.json'
        return read_json(report) if report.is_file() else None

    def begin(self, plan: dict[str, Any]) -> None:
        """Clears an earlier run, and marks the folder as ours."""
        try:
            for name in RUN_FILES:
                if name != self._plan.name:
                    (self.path / name).unlink(missing_ok=True)
            if self.run.exists():
                shutil.rmtree(self.run)
            self.save_plan(plan)
        except OSError as error:
            raise InputError(f'Cannot write to {self.path}: {error.strerror}.') from None

    def save_plan(self, plan: dict[str, Any]) -> None:
        write_text(self._plan, json.dumps(plan, indent=1, ensure_ascii=False))

    def save_config(self, cfg: Config) -> None:
        write_text(self.config, config_text(cfg.to_dict()))

    def drop_training_state(self) -> None:
        """The run's own checkpoints are three times the model's size, and only serve to resume."""
        for file in (*self.run.glob('*.pth'), self.run / 'last_checkpoint'):
            file.unlink(missing_ok=True)
        drop_partials(self.path)
