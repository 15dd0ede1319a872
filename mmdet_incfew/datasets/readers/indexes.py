"""Files that list a set's parts: YOLO's `data.yaml` and `obj.data`, and lists of ids or images."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core import InputError
from ...core.files import read_text
from ...core.images import READABLE
from .image_finder import posix, stem
from .inventory import Inventory
from .parts import PARTS
from .yolo import twin_folder
from .yolo_names import YAML, Names, describes_set, read_yaml

NOTHING = ('', 'null', '~', 'None')


@dataclass
class Index:
    """A file that lists parts.

    Attributes:
        parts: The folders, lists and images of each, as the file states them.
        root: What it says that they are relative to.
    """

    file: str
    parts: dict[str, list[str]]
    names_file: str | None = None
    root: str = ''

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file)

    @classmethod
    def read(cls, file: str) -> Index:
        """A `.yaml` or `.data` file."""
        is_yaml = file.lower().endswith(YAML)
        stated = read_yaml(file) if is_yaml else _darknet_settings(file)
        parts = {
            PARTS[key]: [str(each) for each in ([value] if isinstance(value, str) else value)]
            for key, value in stated.items()
            if key in PARTS and value and value not in NOTHING
        }
        names = file if is_yaml else _find(file, stated.get('names') or '?')
        return cls(file, parts, names, str(stated.get('path') or ''))

    def names(self) -> Names | None:
        return Names.read(self.names_file) if self.names_file else None

    def files(self, part: str, inventory: Inventory) -> list[str]:
        """A part's images, or its XML files in a VOC devkit."""
        files = []
        for stated in self.parts[part]:
            if not (place := _find(self.file, stated, self.root)):
                raise InputError(f'{self.file} lists {stated} for {part}, which does not exist.')
            if os.path.isdir(place):
                files += inventory.scan(place)[0]
                if (labels := twin_folder(place)) and os.path.isdir(labels):
                    inventory.scan(labels)
            elif place.lower().endswith(READABLE):
                files.append(place)
            else:
                inventory.used.add(place)
                files += _listed(place, self.file)
        return list(dict.fromkeys(files))


def _darknet_settings(file: str) -> dict[str, str]:
    pairs = (line.partition('#')[0].partition('=') for line in read_text(Path(file)).splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _find(index: str, stated: str, root: str = '') -> str | None:
    """A path may be another machine's. Then the longest end of it beside the index holds."""
    folder, stated = os.path.dirname(index), posix(stated.strip())
    whole = os.path.join(os.path.expanduser(posix(root)), os.path.expanduser(stated))
    pieces = [piece for piece in whole.split('/') if piece not in ('', '.', '..')]
    # `valid/images` is not `images`.
    starts = [i for i in range(len(pieces)) if not (i and pieces[i - 1].lower() in PARTS)]
    ends = {i: '/'.join(pieces[i:]) for i in starts}
    # Roboflow starts its paths with a '../' that leads nowhere.
    places = [stated.removeprefix('../')] if stated.startswith('../') and not root else []
    if os.path.isabs(whole):  # A copy of a set still states the original's paths.
        name = os.path.basename(index)
        places += [end for i, end in ends.items() if os.path.isfile(Path('/', *pieces[:i], name))]
    places += [whole, stated, *ends.values()]
    paths = (os.path.normpath(os.path.join(folder, place)) for place in places)
    return next(filter(os.path.exists, paths), None)


def devkit_of(id_list: str) -> str | None:
    parents = Path(id_list).parents
    return next((str(parent) for parent in parents if (parent / 'Annotations').is_dir()), None)


def _listed(file: str, index: str) -> Iterator[str]:
    devkit = devkit_of(file)
    for line in filter(None, map(str.strip, read_text(Path(file)).splitlines())):
        # An id may hold spaces, be followed by a second column, or be written as a path.
        ids = (line, line.split()[0], stem(posix(line))) if devkit else ()
        places = (os.path.join(str(devkit), 'Annotations', f'{name}.xml') for name in ids)
        found = next(filter(os.path.isfile, places), None)
        if not found and line.lower().endswith(READABLE):
            found = _find(file, line) or _find(index, line)
        if found:
            yield found
        elif line.lower().endswith(READABLE) and not devkit:
            raise InputError(f'{file} lists {line!r}, which does not exist.')
        elif devkit:
            raise InputError(f'{file} lists {line!r}, which has no XML file in {devkit}.')
        else:
            raise InputError(
                f'{file} lists {line!r}, which is no image here. A VOC id list must lie in a '
                'folder with Annotations/.'
            )


def find_indexes(labels: list[str]) -> list[Index]:
    """The outermost ones among a folder's files that list a part to train on."""
    described, lists = defaultdict(list), defaultdict[str, dict[str, str]](dict)
    for file in labels:
        name = file.lower()
        word = stem(name).removeprefix('autosplit_')
        if name.endswith('.data') or (name.endswith(YAML) and describes_set(file)):
            if 'train' in (index := Index.read(file)).parts:
                described[index.folder].append(index)
        elif name.endswith('.txt') and word in (*PARTS, 'trainval') and _is_list(file):
            lists[os.path.dirname(file)][PARTS.get(word, 'trainval')] = file
    found = [_only(alike) for alike in described.values()]
    if not found:
        found = list(filter(None, map(_index_of_lists, lists.values())))
    folders = [Path(index.folder) for index in found]
    return [i for i in found if not any(f in folders for f in Path(i.folder).parents)]


def _is_list(file: str) -> bool:
    """`train.txt` could also be the labels of `train.jpg`, or a devkit's list of masks."""
    first = next(filter(None, map(str.strip, read_text(Path(file)).splitlines())), '')
    if Path(file).parts[-3:-1] == ('ImageSets', 'Main'):
        return bool(first and devkit_of(file))
    return first.lower().endswith(READABLE)


def _index_of_lists(lists: dict[str, str]) -> Index | None:
    if 'val' not in lists and 'trainval' in lists:
        lists['train'] = lists['trainval']
    parts = {part: [file] for part, file in lists.items() if part in PARTS}
    return Index(lists['train'], parts) if 'train' in parts and len(parts) > 1 else None


def _only(indexes: list[Index]) -> Index:
    """A yaml is newer than Darknet's file, but two of them are a choice."""
    first, *others = [each for each in indexes if each.file.lower().endswith(YAML)] or indexes
    for other in others:
        same_names = getattr(first.names(), 'by_number', 0) == getattr(
            other.names(), 'by_number', 0
        )
        if other.parts != first.parts or not same_names:
            raise InputError(f'{first.file} and {other.file} describe different sets. Give one.')
    return first
