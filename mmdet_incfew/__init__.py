"""Teaches new classes to a trained MMDetection detector. Importing it registers every module."""

from .collector import collector_paused
from .version import __version__

with collector_paused():
    from . import upstream  # First: mmdet's models do not import on mmcv-lite without it.

    # isort: split
    from . import branch, datasets, engine, evaluation, models
    from .apis import add_classes, detect
    from .core import InputError

__all__ = [
    'InputError',
    '__version__',
    'add_classes',
    'branch',
    'datasets',
    'detect',
    'engine',
    'evaluation',
    'models',
    'upstream',
]
