"""Which class each output of the base, and of each step, stands for.

An output's name is None once its class is removed. Several outputs may have one name.
"""

from collections.abc import Iterable, Sequence

from ..core import ClassList
from ..core.config_tree import Node

Names = Sequence[str | None]


def named(outputs: Iterable[str | None]) -> ClassList:
    return ClassList.joined([name] for name in outputs if name is not None)


def finders(added: Node) -> dict[str, Node]:
    """A model's steps that give boxes, which its reviews do not."""
    return {name: step for name, step in added['steps'].items() if step['kind'] != 'review'}


def added_classes(added: Node) -> ClassList:
    """Those that a model's steps find, but for the steps of format 2."""
    return named(name for step in finders(added).values() for name in step['classes'])


def model_classes(added: Node) -> ClassList:
    base = ClassList(name for name in added.get('base_classes', ()) if name is not None)
    return base + added_classes(added)


def format2_count(added: Node) -> int:
    return sum(step['classes'] for step in (added.get('format2') or {}).get('steps', ()))


def labels_in(classes: ClassList, outputs: Names) -> list[int]:
    """-1 for a removed class."""
    return [-1 if name is None else classes.index(name) for name in outputs]
