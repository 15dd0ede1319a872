"""The file that gives YOLO's class numbers their names."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ...core import InputError
from ...core.class_list import name_key
from ...core.files import read_text
from .annotations import Annotations

YAML = ('.yaml', '.yml')
NAME_FILES = ('*.yaml', '*.yml', '*.names', 'classes.txt', 'labels.txt', '_darknet.labels')
FOLDERS_UP = 2  # Above the folder that the user gave, as from `train/images` to `data.yaml`.


@dataclass
class Names:
    """`keypoints` counts the numbers that follow each box in a pose set."""

    files: list[str]
    by_number: dict[int, str]
    keypoints: int = 0
    _labels: dict[int, int] = field(default_factory=dict)

    @classmethod
    def read(cls, file: str) -> Names:
        path, shape = Path(file), list[str]()
        if path.suffix.lower() in YAML:
            description = read_yaml(file)
            names, shape = description.get('names'), description.get('kpt_shape') or []
            if not isinstance(names, list | dict):
                raise InputError(f'{path} has no list of names.')
        else:
            names = read_text(path).strip().splitlines()
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        try:
            found = {int(number): name.strip() for number, name in numbered}
        except AttributeError, ValueError:
            raise InputError(f'{path}: names must be a list, or numbered from 0.') from None
        if not all(found.values()):
            raise InputError(f'{path} has an empty name, which leaves the numbering in doubt.')
        if not all(str(side).isdecimal() for side in shape):
            raise InputError(f'{path}: kpt_shape must be like [17, 3].')
        return cls([file], found, math.prod(map(int, shape)) if shape else 0)

    def labels(self, into: Annotations) -> dict[int, int]:
        if not self._labels:
            self._labels = {number: into.label(name) for number, name in self.by_number.items()}
            into.files.used.update(self.files)
        return self._labels


class NearestNames:
    """Each folder's labels take the names that lie nearest above them."""

    def __init__(self, root: str) -> None:
        self._shallowest = len(Path(root).parts) - FOLDERS_UP
        self._by_folder: dict[str, Names | None] = {}
        self._checked: set[str] = set()

    def check(self, folder: str, names: Names) -> None:
        """labelImg numbers by the list beside its labels, whatever a yaml above says."""
        if folder not in self._checked:
            self._checked.add(folder)
            if folder != os.path.dirname(names.files[0]) and (own := _names_in(folder)):
                agree(names, own)

    def of(self, folder: str) -> Names | None:
        if folder not in self._by_folder:
            names = _names_in(folder)
            if not names and len(Path(folder).parts) > max(self._shallowest, 1):
                names = self.of(os.path.dirname(folder))
            self._by_folder[folder] = names
        return self._by_folder[folder]


def _names_in(folder: str) -> Names | None:
    files = (str(file) for pattern in NAME_FILES for file in sorted(Path(folder).glob(pattern)))
    visible = (file for file in files if not os.path.basename(file).startswith('.'))
    found = [Names.read(f) for f in visible if not f.endswith(YAML) or describes_set(f)]
    for other in found[1:]:
        agree(found[0], other)
        found[0].files += other.files
    return found[0] if found else None


def agree(first: Names, second: Names) -> None:
    keys = ({n: name_key(name) for n, name in each.by_number.items()} for each in (first, second))
    if next(keys) != next(keys):
        raise InputError(
            f'{first.files[0]} and {second.files[0]} name the classes differently. Remove the one '
            'that is out of date.'
        )


def describes_set(file: str) -> bool:
    """Other programs keep their settings in YAML too, and may use tags that do not parse."""
    text = read_text(Path(file))
    return 'names' in text and 'names' in read_yaml(file)


def read_yaml(file: str) -> dict[str, Any]:
    try:
        # Every value stays text: a class may be called `no` or `007`.
        content = yaml.load(read_text(Path(file)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f'{file} is not valid YAML: {error}') from None
    return content if isinstance(content, dict) else {}
