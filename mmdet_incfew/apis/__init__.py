"""What the commands call."""

from .adding import add_classes, distil, improve
from .describing import info
from .detecting import Detection, detect
from .editing import remove_classes, rename_classes
from .evaluating import evaluate
from .exporting import export
from .live import Detector

__all__ = [
    'Detection',
    'Detector',
    'add_classes',
    'detect',
    'distil',
    'evaluate',
    'export',
    'improve',
    'info',
    'remove_classes',
    'rename_classes',
]
