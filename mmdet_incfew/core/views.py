"""Augmented views of training images, made only when something needs their pixels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class View:
    """Stands for a training sample. `load` gives the same sample for the same `key`."""

    key: Hashable
    load: Callable[[], dict[str, Any]]
