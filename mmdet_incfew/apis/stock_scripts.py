"""Runs mmdet's own train and test scripts, with all their flags, on our runner."""

from argparse import Namespace
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import mmdet

from ..collector import freeze_imports
from ..engine.runner import EXIT_IF_FINISHED
from .commands import plain_errors

TRAINING_KEYS = ('train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler')


def train() -> None:
    _run('train', _training_options)


def test() -> None:
    _run('test', lambda args: {**dict.fromkeys(TRAINING_KEYS), 'resume': False})


def _training_options(args: Namespace) -> dict[str, Any]:
    # The script's own `--resume` overwrites `load_from`, which a first run still needs.
    resume, args.resume = args.resume, None
    return {'resume': resume, EXIT_IF_FINISHED: True} if resume else {}


def _run(name: str, options: Callable[[Namespace], dict[str, Any]]) -> None:
    spec = spec_from_file_location(name, Path(mmdet.__file__).parent / '.mim/tools' / f'{name}.py')
    assert spec and spec.loader
    script: Any = module_from_spec(spec)
    spec.loader.exec_module(script)
    args = script.parse_args()
    args.cfg_options = {'runner_type': 'IncFewRunner', **(args.cfg_options or {}), **options(args)}
    script.parse_args = lambda: args
    freeze_imports()
    with plain_errors():
        script.main()
