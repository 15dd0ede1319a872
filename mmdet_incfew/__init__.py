"""Teaches new classes to a trained MMDetection detector. Importing it registers every module."""

from .collector import collector_paused
from .version import __version__

with collector_paused():
    from . import upstream  # First: mmdet's models do not import on mmcv-lite without it.

    # isort: split
    from . import branch, datasets, engine, evaluation, models
    from .apis import (
        Detector,
        add_classes,
        detect,
        distil,
        evaluate,
        export,
        improve,
        info,
        remove_classes,
        rename_classes,
    )
    from .core import InputError

__all__ = [
    'Detector',
    'InputError',
    '__version__',
    'add_classes',
    'branch',
    'datasets',
    'detect',
    'distil',
    'engine',
    'evaluate',
    'evaluation',
    'export',
    'improve',
    'info',
    'models',
    'remove_classes',
    'rename_classes',
    'upstream',
]
