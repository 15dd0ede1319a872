import unicodedata
from collections.abc import Iterable, Iterator

from .errors import InputError, did_you_mean


def name_key(name: str) -> str:
    """Spellings with the same key are one class."""
    return ' '.join(unicodedata.normalize('NFC', name).casefold().split())


class ClassList:
    """An ordered list of distinct class names, compared without regard to case or spacing.

    A lone string is one class: it is what `('cat')` and `--cfg-options key=cat` give.
    """

    def __init__(self, names: Iterable[str] | str = ()) -> None:
        if isinstance(names, str | int):
            names = [names]
        self.names = tuple(str(name).strip() for name in names)
        self._positions: dict[str, int] = {}
        for position, name in enumerate(self.names):
            if not name:
                raise InputError(f'A class has no name in {list(self.names)}.')
            if self._positions.setdefault(name_key(name), position) != position:
                raise InputError(f'The class {name!r} is listed twice.')

    @classmethod
    def distinct(cls, names: Iterable[str]) -> ClassList:
        """Each class once, in the first spelling met."""
        spellings: dict[str, str] = {}
        for name in names:
            spellings.setdefault(name_key(name), name)
        return cls(spellings.values())

    def find(self, name: str) -> int | None:
        return self._positions.get(name_key(name))

    def index(self, name: str, where: str = 'the classes') -> int:
        position = self.find(name)
        if position is None:
            raise InputError(f'{name!r} is not among {where}. {did_you_mean(name, self)}')
        return position

    def positions_in(self, other: ClassList) -> list[int | None]:
        """For each of these classes its label in `other`, or None."""
        return [other.find(name) for name in self]

    def __add__(self, other: Iterable[str]) -> ClassList:
        return ClassList.distinct([*self, *other])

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
        return isinstance(other, ClassList) and self._positions == other._positions

    def __str__(self) -> str:
        return ', '.join(self.names)

    def __repr__(self) -> str:
        return f'ClassList({list(self.names)})'
