"""The field's names for class orders: '10+10', '19+1', '15+1x5', '5+5+10'."""

import re
from itertools import islice

from ..core import ClassList, InputError


def protocol_steps(protocol: str, all_classes: ClassList) -> list[ClassList]:
    """The classes of each step, the base first. '2x5' is five steps of two classes."""
    sizes = []
    for term in str(protocol).split('+'):
        match = re.fullmatch(r'([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?', term.strip().lower())
        if not match:
            raise InputError(f"The protocol {protocol!r} is not like '10+10' or '15+1x5'.")
        sizes += [int(match[1])] * int(match[2] or 1)
    if sum(sizes) > len(all_classes):
        raise InputError(
            f'The protocol {protocol} needs {sum(sizes)} classes; '
            f'task.all_classes has {len(all_classes)}.'
        )
    remaining = iter(all_classes)
    return [ClassList(islice(remaining, size)) for size in sizes]
