"""mmengine (to 0.10.7) cannot open the checkpoints that it saves.

torch unpickles tensors and plain types only. That check stays on; the few other things that
mmengine stores are allowed for the duration of a load.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader

STATISTICS = ('current', 'max', 'mean', 'min')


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
        with torch.serialization.safe_globals(_allowed_globals()):
            return load(*args, **kwargs)

    return load_checkpoint


def install() -> None:
    for prefix, load in list(CheckpointLoader._schemes.items()):
        CheckpointLoader.register_scheme(prefix, _allowing_logs(load), force=True)
