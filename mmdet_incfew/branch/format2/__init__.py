"""Runs the steps that versions 0.1 and 0.2 stored. Nothing here trains, or may change a result."""

from .steps import Format2Steps

__all__ = ['Format2Steps']
