"""Importing mmdet makes a million lasting objects, which Python's collector searches in vain."""

import gc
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
