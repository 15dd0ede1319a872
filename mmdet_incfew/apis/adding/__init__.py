"""`add_classes`: survey the data, choose a recipe, write it as a config, train and report."""

from .add_classes import add_classes

__all__ = ['add_classes']
