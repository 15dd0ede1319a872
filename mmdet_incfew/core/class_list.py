import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce

from .errors import InputError, did_you_mean


def spelling(name: str) -> str:
    """Without regard to case or surplus spaces."""
    return ' '.join(unicodedata.normalize('NFC', name).casefold().split())


@lru_cache(4096)
def name_key(name: str) -> str:
    """Names with the same key are one class. Some tools write `_` or `-` for a space."""
    letters = unicodedata.normalize('NFKC', name)  # Such as full-width ones.
    plain = ''.join(letter for letter in letters if unicodedata.category(letter) != 'Cf')
    return re.sub(r'(?<=[^\W_])[_-](?=[^\W_])', ' ', spelling(plain))


def check_name(name: str) -> None:
    if any(unicodedata.category(letter) == 'Cc' for letter in name.strip()):
        raise InputError(f'The class name {name!r} holds control characters. Rename it.')


class ClassList:
    """An ordered list of distinct class names, compared without regard to case or spacing.

    A lone string is one class: it is what `('cat')` and `--cfg-options key=cat` give.
    """

    def __init__(self, names: Iterable[str] | str = ()) -> None:
        if isinstance(names, str | int):
            names = [names]
        self.names = tuple(str(name).strip() for name in names)
        self._positions: dict[str, int] = {}
        self._alike: dict[str, int] = {}
        for position, name in enumerate(self.names):
            if not name:
                raise InputError(f'A class has no name in {list(self.names)}.')
            # A stored model may have both `stop sign` and `stop_sign`, and keeps them apart.
            self._alike.setdefault(name_key(name), position)
            if self._positions.setdefault(spelling(name), position) != position:
                raise InputError(f'The class {name!r} is listed twice.')

    @classmethod
    def joined(cls, lists: Iterable[Iterable[str]]) -> ClassList:
        """Each class once, in the first spelling met."""
        return reduce(cls.__add__, lists, cls())

    def find(self, name: str) -> int | None:
        position = self._positions.get(spelling(name))
        return self._alike.get(name_key(name)) if position is None else position

    def index(self, name: str, where: str = 'the classes') -> int:
        position = self.find(name)
        if position is None:
            raise InputError(f'{name!r} is not among {where}. {did_you_mean(name, self)}')
        return position

    def positions_in(self, other: ClassList) -> list[int | None]:
        """For each of these classes its label in `other`, or None."""
        return [other.find(name) for name in self]

    def __add__(self, other: Iterable[str]) -> ClassList:
        return ClassList([*self, *(ClassList(other) - self)])

    def __sub__(self, other: ClassList) -> ClassList:
        return ClassList(name for name in self if name not in other)

    def __and__(self, other: ClassList) -> ClassList:
        return ClassList(name for name in self if name in other)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def __getitem__(self, label: int) -> str:
        return self.names[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassList) and self.positions_in(other) == list(range(len(other)))

    def __str__(self) -> str:
        return ', '.join(self.names)

    def __repr__(self) -> str:
        return f'ClassList({list(self.names)})'
