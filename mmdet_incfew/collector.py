"""Imports and large sets make a million lasting objects, that the collector searches in vain."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Leaves the collector as the program had it, and every object collectable."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # Into the oldest generation, which is seldom searched.
        if was_on:
            gc.enable()


def freeze_imports() -> None:
    """For a command of ours: what the imports made is not searched again, even at exit."""
    gc.freeze()
    # Triton's bindings would then list their objects as leaks, after Python itself has ended.
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
