"""What tells one piece of frozen work from another."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..core import InputError
from ..version import __version__
from .image_loading import LOADING_KEYS


def fingerprint(settings: Any, tensors: Mapping[str, Tensor]) -> str:
    """Changes with the settings, the tensors and our version."""
    return content_key([__version__, settings], tensors)


def content_key(settings: Any, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(ascii(settings).encode())
    names = sorted(tensors)
    digest.update(ascii([(name, tensors[name].shape) for name in names]).encode())
    parts = [tensors[name].detach().contiguous().flatten().view(torch.uint8) for name in names]
    if devices := [part.device for part in parts if not part.is_cpu]:
        parts = [torch.cat([part.to(devices[0]) for part in parts]).cpu()]  # One wait for all.
    for part in parts:
        digest.update(part.numpy().data)
    return digest.hexdigest()


def image_key(record: Mapping[str, Any]) -> str:
    """Any write to the file moves its change time, even one that restores its modification time."""
    path = os.path.abspath(record['img_path'])
    try:
        stat = os.stat(path)
    except OSError as error:
        raise InputError(f'Cannot read the image {path}: {error.strerror}.') from None
    state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, *map(record.get, LOADING_KEYS))
    return ascii((path, *state))
