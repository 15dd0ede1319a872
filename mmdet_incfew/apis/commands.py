"""What the commands, and the scripts in tools/, share."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from mmengine.config import DictAction

from ..core import InputError
from ..core.owned_folder import OwnedFolder
from ..upstream.device_choice import using_device
from ..upstream.global_state import callers_state_kept

Location = str | Path


@contextmanager
def running(folder: OwnedFolder | None, device: str | None) -> Iterator[None]:
    """The block in which a command works: alone in its folder, and leaving no trace elsewhere."""
    with folder.writing() if folder else nullcontext(), using_device(device), callers_state_kept():
        yield


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the program with one message, and no traceback, on bad input."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f'\nError: {error}\n')


def config_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument('config')
    parser.add_argument('--cfg-options', nargs='+', action=DictAction, help='as for mim train')
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f'{text!r} is not a positive whole number')
    return int(text)


def parse_cfg_options(options: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE texts, read as `mim train` reads them."""
    parsed = Namespace()
    DictAction([], 'options')(ArgumentParser(), parsed, options)
    return parsed.options
