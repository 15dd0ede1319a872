"""mmengine (to 0.10.7) picks its device once, at import, and offers no way to name another."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from mmengine.device import utils

from ..core import InputError


@contextmanager
def using_device(name: str | None) -> Iterator[None]:
    """`name` is 'cpu', 'cuda' or 'cuda:N'. None keeps mmengine's choice."""
    if name is None:
        yield
        return
    gpus = [f'cuda:{index}' for index in range(torch.cuda.device_count())]
    choices = ['cpu', *(['cuda', *gpus] if gpus else [])]
    if name not in choices:
        raise InputError(
            f'There is no device {name!r} here. The choices are: {", ".join(choices)}.'
        )
    previous, utils.DEVICE = utils.DEVICE, name.partition(':')[0]
    try:
        with torch.cuda.device(name) if name in gpus else nullcontext():
            yield
    finally:
        utils.DEVICE = previous
