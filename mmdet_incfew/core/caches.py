"""Where work is kept that can always be done again."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from platformdirs import user_cache_path

from .errors import InputError

MOST_BYTES = 2_000_000_000
ENTRY = re.compile(r'[0-9a-f]{64}\.(sqlite|safetensors)')  # The folder may hold others' files.


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix='incfew-')


def writable(folder: str | Path) -> Path:
    """`folder`, or one that lasts as long as this process where a home folder is read-only."""
    try:
        os.makedirs(folder, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(_scratch().name, Path(folder).name)
        folder.mkdir(exist_ok=True)
    return Path(folder)


def cache_entry(kind: str, name: str) -> Path:
    """Where to keep an entry. Those unused for longest go, until the rest fit the limit."""
    root = Path(os.environ.get('INCFEW_CACHE') or user_cache_path('mmdet_incfew'))
    entry = writable(root / kind) / name
    with suppress(OSError):  # Another run may be doing the same.
        if entry.exists():
            entry.touch()
        files = entry.parent.iterdir()
        room = MOST_BYTES
        for file in sorted(files, key=os.path.getmtime, reverse=True):
            if ENTRY.fullmatch(file.name) and (room := room - file.stat().st_size) < 0:
                file.unlink()
    return entry


def unusable_cache(path: Path, error: Exception) -> InputError:
    return InputError(
        f'Cannot use the cache {path}: {error}. Delete it, or set INCFEW_CACHE to move it.'
    )
