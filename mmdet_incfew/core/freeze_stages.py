"""Which parts of a model a stage of a freeze schedule names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .errors import InputError, check_choice, did_you_mean


@dataclass(frozen=True)
class FreezeStage:
    """From `begin` on, what matches `freeze` is frozen unless it matches `train`."""

    begin: int
    freeze: tuple[str, ...]
    train: tuple[str, ...]

    @classmethod
    def from_config(cls, stage: Mapping[str, Any]) -> FreezeStage:
        for key in stage:
            check_choice('key of a freeze stage', key, ('begin', 'freeze', 'train'))
        train = _as_tuple(stage.get('train', ()))
        freeze = _as_tuple(stage.get('freeze', '*' if 'train' in stage else ()))
        return cls(stage.get('begin', 0), freeze, train)

    def frozen(self, names: Collection[str]) -> set[str]:
        """Those of a model's tensor names that this stage freezes."""
        return matching(self.freeze, names) - matching(self.train, names)


def matching(patterns: Iterable[str], names: Collection[str]) -> set[str]:
    """The tensor names that a shell-style pattern matches, or that lie in a module that it does."""
    found = set()
    for pattern in patterns:
        matches = {n for n in names if fnmatchcase(n, pattern) or fnmatchcase(n, f'{pattern}.*')}
        if not matches:
            raise InputError(
                f'The freeze pattern {pattern!r} matches nothing in the model. '
                f'{did_you_mean(pattern, _module_patterns(names))}'
            )
        found |= matches
    return found


def _module_patterns(names: Iterable[str]) -> list[str]:
    """Every module's name, shallowest first, then `*.leaf` for each kind of leaf."""
    paths = [name.split('.') for name in names]
    modules = {'.'.join(path[:end]) for path in paths for end in range(1, len(path))}
    leaves = {f'*.{part}' for path in paths for part in path[1:-1] if not part.isdigit()}
    return [*sorted(modules, key=lambda name: (name.count('.'), name)), *sorted(leaves)]


def _as_tuple(patterns: str | Iterable[str]) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)
