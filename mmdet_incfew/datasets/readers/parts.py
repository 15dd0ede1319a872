"""Which part of a set a file belongs to, as far as the names of its folders tell."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

PARTS = {
    **dict.fromkeys(('train', 'training'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation', 'dev', 'eval'), 'val'),
    **dict.fromkeys(('test', 'testing', 'holdout'), 'test'),
}
WORD = re.compile(rf'(?<![a-z])({"|".join(PARTS)})(?:set|data|images)?(?![a-z])', re.IGNORECASE)
# What stands in for a part that a set lacks.
PREFERENCE = {'train': ('train',), 'val': ('val', 'test', 'train')}


def part_named(name: str) -> str | None:
    """As in `train2017`, `obj_Train_data` or `instances_val.json`. `train_val` names none."""
    named = {PARTS[word.lower()] for word in WORD.findall(name)}
    return named.pop() if len(named) == 1 else None


def choose_part(parts: Collection[str | None], split: str) -> str | None:
    """The part to read for `split`, or None if the set has no use for parts."""
    return next((part for part in PREFERENCE[split] if part in parts), None)


class PartsByName:
    """A set has parts only if two of their names lie side by side: a lone `train` may be a class.

    Args:
        whole_sets: Label files that cover many images. Their own names count too.
    """

    def __init__(self, root: str, files: Iterable[str], whole_sets: Iterable[str]) -> None:
        folders = {os.path.dirname(file) for file in files}
        for folder in list(folders):
            while len(folder := os.path.dirname(folder)) > len(root) and folder not in folders:
                folders.add(folder)
        below = sorted((folder for folder in folders if folder != root), key=len)
        named = {
            p: part for p in (*below, *whole_sets) if (part := part_named(os.path.basename(p)))
        }
        siblings = defaultdict(set)
        for path, part in named.items():
            siblings[os.path.dirname(path)].add(part)
        paired = {p: part for p, part in named.items() if len(siblings[os.path.dirname(p)]) > 1}
        self._marks = [_handed_down(marks, below) for marks in (paired, named) if paired]

    def of(self, file: str) -> str | None:
        places = (os.path.dirname(file), file)
        return next((marks[p] for marks in self._marks for p in places if p in marks), None)


def _handed_down(marks: dict[str, str], folders: list[str]) -> dict[str, str]:
    """The outermost mark holds for all that lies under it."""
    marks = dict(marks)
    for folder in folders:
        if above := marks.get(os.path.dirname(folder)):
            marks[folder] = above
    return marks
