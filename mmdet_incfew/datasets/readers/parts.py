"""Which part of a set a file belongs to, as far as the names of its folders tell."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

PARTS = {
    **dict.fromkeys(('train', 'training'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation'), 'val'),
    **dict.fromkeys(('test', 'testing'), 'test'),
}
WORD = f'({"|".join(PARTS)})'
FOLDER = re.compile(rf'(?:obj_)?{WORD}(?:[ _-]?(?:\d+|data|set|images|labels|annotations))?', re.I)
FILE = re.compile(rf'(?<![a-z]){WORD}(?![a-z])', re.I)
# What stands in for a part that a set lacks.
PREFERENCE = {'train': ('train',), 'val': ('val', 'test', 'train')}


def choose_part(parts: Collection[str | None], split: str) -> str | None:
    """The part to read for `split`, or None if the set has no use for parts."""
    return next((part for part in PREFERENCE[split] if part in parts), None)


class PartsByName:
    """A name marks a part only beside the name of another: a lone `train` may be a class.

    Args:
        whole_sets: Label files that cover many images. Their own names count too.
    """

    def __init__(self, root: str, files: Iterable[str], whole_sets: Iterable[str]) -> None:
        folders = {os.path.dirname(file) for file in files}
        for folder in list(folders):
            while len(folder := os.path.dirname(folder)) > len(root) and folder not in folders:
                folders.add(folder)
        named = {f: FOLDER.fullmatch(os.path.basename(f)) for f in folders if len(f) > len(root)}
        named |= {file: FILE.search(os.path.basename(file)) for file in whole_sets}
        stated = {path: PARTS[match[1].lower()] for path, match in named.items() if match}
        siblings = defaultdict(set)
        for path, part in stated.items():
            siblings[os.path.dirname(path)].add(part)
        self._marks = {
            p: part for p, part in stated.items() if len(siblings[os.path.dirname(p)]) > 1
        }
        self._of_folder: dict[str, str | None] = {root: None}
        for folder in sorted(folders - {root}, key=len):
            above = self._of_folder.get(os.path.dirname(folder))
            self._of_folder[folder] = above or self._marks.get(folder)

    def of(self, file: str) -> str | None:
        return self._of_folder.get(os.path.dirname(file)) or self._marks.get(file)
