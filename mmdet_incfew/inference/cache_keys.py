"""Where frozen work is kept, and what tells one piece of it from another."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor

from ..core import InputError
from ..version import __version__


def cache_folder() -> Path:
    return Path(os.environ.get('INCFEW_CACHE') or user_cache_path('mmdet_incfew'))


def unusable_cache(path: Path, error: Exception) -> InputError:
    return InputError(
        f'Cannot use the cache {path}: {error}. Delete it, or set INCFEW_CACHE to move it.'
    )


def fingerprint(settings: Any, tensors: Mapping[str, Tensor]) -> str:
    """Changes with the settings, the tensors and our version."""
    digest = hashlib.sha256(repr([__version__, settings]).encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(key.encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def image_key(record: Mapping[str, Any]) -> str:
    """Any write to the file moves its change time, even one that restores its modification time."""
    path = os.path.abspath(record['img_path'])
    try:
        stat = os.stat(path)
    except OSError as error:
        raise InputError(f'Cannot read the image {path}: {error.strerror}.') from None
    state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, record.get('labelled_shape'))
    return ascii((path, *state))
