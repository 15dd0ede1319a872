from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import nn


class Call(NamedTuple):
    input: Any
    output: Any


@contextmanager
def recording(module: nn.Module) -> Iterator[list[Call]]:
    """Yields a list that gains the first input and the output of each call of the module."""
    calls: list[Call] = []
    with module.register_forward_hook(lambda _, args, out: calls.append(Call(args[0], out))):
        yield calls
