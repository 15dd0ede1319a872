"""Pure Python and torch: nothing here imports OpenMMLab."""

from .class_list import ClassList
from .errors import InputError, did_you_mean

__all__ = ['ClassList', 'InputError', 'did_you_mean']
