import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from .errors import InputError
from .limits import check_text_size

PARTIAL = '.incfew-partial-'


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'{PARTIAL}{uuid4().hex[:8]}.{path.name}')
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def drop_partials(folder: Path) -> None:
    """Removes what `replacing` was writing when its process was killed."""
    for file in folder.glob(f'{PARTIAL}*'):
        file.unlink(missing_ok=True)


def digest(path: str | Path) -> str:
    with open(path, 'rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


def read_text(path: Path) -> str:
    try:
        check_text_size(path)
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8.') from None
    except OSError as error:
        raise InputError(f'Cannot read {path}: {error.strerror}.') from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f'{path} is not valid JSON: {error}.') from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, 'utf-8', 'backslashreplace')
