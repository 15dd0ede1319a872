"""Finds the image that a label file means, though the path in it may be another machine's."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from .inventory import Inventory
from .parts import WORD, part_named

SAMPLE = 20  # Names that are tried in each likely folder.
IMAGE_FOLDERS = {'images', 'jpegimages', 'imgs', 'img'}


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def posix(name: object) -> str:
    return str(name).replace('\\', '/')


def is_under(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ''))


def _key(path: str) -> str:
    return unicodedata.normalize('NFC', stem(path))  # macOS stores accents apart.


class ImageIndex:
    """Images by name, whatever their suffix.

    Args:
        documents: The set's JSON and XML files.
    """

    def __init__(self, images: Iterable[str], documents: Iterable[str] = ()) -> None:
        self._by_name, self._by_place = defaultdict(list), defaultdict(list)
        for image in images:
            self._by_name[key := _key(image)].append(image)
            self._by_place[os.path.dirname(image), key].append(image)
        self._folders = {folder for folder, _ in self._by_place}
        places = ((os.path.dirname(file), _key(file)) for file in documents)
        self._labelled_in_place = {place[0] for place in places if place in self._by_place}

    def has_twin(self, label_file: str) -> bool:
        return _key(label_file) in self._by_name

    def twin(self, label_file: str, declared: str) -> str | None:
        """The image of a file that labels one. `declared` comes second: renaming makes it stale."""
        declared, folder = posix(declared), os.path.dirname(label_file)
        for key in (_key(label_file), _key(declared)):
            # Where labels lie beside their images, a namesake elsewhere is another image.
            found = self._by_place.get((folder, key)) or [
                image
                for image in self._by_name.get(key, ())
                if os.path.dirname(image) not in self._labelled_in_place
                and (folder not in self._folders or is_under(image, folder))
            ]
            if image := _likeliest(found, label_file, declared):
                return image
        return None

    def named(self, label_file: str, declared: str) -> str | None:
        # Label Studio states a URL, such as /data/local-files/?d=my%20photo.jpg.
        for name in (declared, unquote(declared).rpartition('?d=')[2]):
            if image := _likeliest(self._by_name.get(_key(name), []), label_file, name):
                return image
        return None

    def beside(self, path: str) -> str | None:
        """The same name in the same folder, with another suffix."""
        return next(iter(self._by_place.get((os.path.dirname(path), _key(path)), ())), None)


def _likeliest(images: list[str], label_file: str, declared: str) -> str | None:
    if len(images) == 1 and not WORD.search(images[0]):
        return images[0]
    stated, near = declared.split('/')[::-1], Path(label_file).parts

    def part(names: Iterable[str]) -> str | None:
        return next(filter(None, map(part_named, names)), None)

    def fits(image: str) -> bool:
        """A namesake in another part is another image."""
        shared = len(Path(os.path.commonpath([image, label_file])).parts)
        own = near[shared : None if _key(label_file) != _key(image) else -1]
        ours, theirs = part(own) or part(stated[1:2]), part(Path(image).parts[shared:-1])
        return not ours or theirs in (ours, None)

    def rank(image: str) -> tuple[int, ...]:
        parts = Path(image).parts
        alike = [ours == theirs for ours, theirs in zip(parts[::-1], stated, strict=False)]
        ending, shared = [*alike, False].index(False), sum(each in near for each in parts[:-1])
        # Masks have the same names as their photos.
        photo = not IMAGE_FOLDERS.isdisjoint(map(str.lower, parts[-3:-1]))
        return ending if ending > 1 else 0, shared, photo, ending

    if len(images := list(filter(fits, images))) < 2:
        return next(iter(images), None)
    first, second, *_ = sorted(images, key=rank, reverse=True)
    if rank(first) == rank(second):
        raise ValueError(f'its image could be {first} or {second}. Move one of them away.')
    return first


def locate_images(
    label_file: str, names: Sequence[str], image_dir: str | None, inventory: Inventory
) -> list[str]:
    """The path of each image that a file of many names. One that is nowhere keeps a likely path."""
    names = list(map(posix, names))
    folder = image_dir or _image_folder(label_file, names[:: len(names) // SAMPLE + 1])
    paths = [os.path.normpath(os.path.join(folder, name)) for name in names]
    lost = [i for i, p in enumerate(paths) if p not in inventory.images and not os.path.isfile(p)]
    if not lost:
        return paths
    index, found = ImageIndex(inventory.scan(folder)[0]), {}
    for i in lost:
        # If the file's other paths are right, an image that is not at its own is missing.
        foreign = len(lost) == len(paths) or PureWindowsPath(names[i]).root
        found[i] = index.beside(paths[i]) or (foreign and index.named(label_file, names[i]))
    meant = {name: found.get(i, paths[i]) for i, name in enumerate(names)}
    claims = Counter(meant.values())
    return [
        image if (image := found.get(i)) and claims[image] == 1 else p for i, p in enumerate(paths)
    ]


def _image_folder(label_file: str, names: Sequence[str]) -> str:
    """Its own (Roboflow), `images` (CVAT), `data` (FiftyOne), or one named after it (COCO)."""
    own, subset = os.path.dirname(label_file), stem(label_file).removeprefix('instances_')
    parent = os.path.dirname(own)
    places = ('', subset, f'images/{subset}', 'images', 'data')

    def holding(root: str, names: Sequence[str]) -> str | None:
        folders = (os.path.normpath(os.path.join(root, place)) for place in places)
        return next((f for f in folders for n in names if os.path.isfile(os.path.join(f, n))), None)

    bare = [os.path.basename(name) for name in names]
    if found := holding(own, names) or holding(own, bare):
        return found
    # What lies under the file's own folder comes before a namesake one folder up.
    if any(map(ImageIndex(Inventory().scan(own)[0]).has_twin, bare)):
        return own
    apart = os.path.basename(own).lower().startswith(('annot', 'label'))
    return holding(parent, names) or holding(parent, bare) or (parent if apart else own)
