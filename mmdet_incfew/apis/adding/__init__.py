"""The commands that train: survey the data, write a recipe as a config, train and report."""

from .add_classes import add_classes, improve
from .distilling import distil

__all__ = ['add_classes', 'distil', 'improve']
