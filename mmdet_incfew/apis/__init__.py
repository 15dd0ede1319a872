"""What the commands call."""

from .adding import add_classes
from .detecting import Detection, detect

__all__ = ['Detection', 'add_classes', 'detect']
