"""mmengine (to 0.10.7) cannot open the checkpoints that it saves.

torch unpickles tensors and plain types only. That check stays on; the few other things that
mmengine stores are allowed for the duration of a load. For a URL mmengine has the check off, and
takes any earlier download of the same file name. Both are mended here too.
"""

import hashlib
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint
from mmengine.runner.checkpoint import CheckpointLoader

from ..core.caches import writable

STATISTICS = ('current', 'max', 'mean', 'min')
# Their file names end in a hash, and machines without a network have copies under those names.
ZOOS = ('download.openmmlab.com', 'download.pytorch.org')


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, through which a pickle could reach any code."""
    if owner is not HistoryBuffer or name not in STATISTICS:
        raise ValueError(f'the file asks for the attribute {name!r}, which is not data')
    return getattr(HistoryBuffer, name)


def _allowed_globals() -> list[Any]:
    allowed: list[Any] = [HistoryBuffer, np.ndarray, np.dtype]
    allowed += [type(np.dtype(code)) for code in '?bhilqBHILQefdU']
    allowed += [(_history_statistic, f'{module}.getattr') for module in ('builtins', '__builtin__')]
    constructors: list[Any] = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
    for module in ('numpy.core.multiarray', 'numpy._core.multiarray'):
        allowed += [(function, f'{module}.{function.__name__}') for function in constructors]
    return allowed


def _allowing_logs(load: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(load)
    def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
        # torch takes them off its list afterwards, even those that the user's program put there.
        present = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([g for g in _allowed_globals() if g not in present]):
            return load(*args, **kwargs)

    return load_checkpoint


def load_from_local(filename: str | Path, map_location: Any) -> Any:
    # Stated, since many set an environment variable that turns the default off.
    return torch.load(os.path.expanduser(filename), map_location, weights_only=True)


def _load_url(url: str, map_location: Any, progress: bool, model_dir: str | None) -> Any:
    parts = urlsplit(url)
    name = parts.path.rpartition('/')[2]
    if parts.hostname not in ZOOS:
        name = f'{hashlib.sha256(url.encode()).hexdigest()[:32]}.pth'
    file = Path(model_dir or Path(torch.hub.get_dir(), 'checkpoints'), name)
    if not file.is_file() and not (file := writable(file.parent) / name).is_file():
        torch.hub.download_url_to_file(url, str(file), progress=progress)
    try:
        return load_from_local(file, map_location)
    except Exception:
        if parts.hostname not in ZOOS:  # A login page, say, must not stand in for good.
            file.unlink(missing_ok=True)
        raise


def install() -> None:
    checkpoint.load_url = _load_url
    CheckpointLoader.register_scheme('', load_from_local, force=True)
    for prefix, load in list(CheckpointLoader._schemes.items()):
        CheckpointLoader.register_scheme(prefix, _allowing_logs(load), force=True)
