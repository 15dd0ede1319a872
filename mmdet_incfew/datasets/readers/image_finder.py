"""Finds the image that a label file means, though the path in it may be another machine's."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from .inventory import Inventory

SAMPLE = 20  # Names that are tried in each likely folder.


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def posix(name: object) -> str:
    return str(name).replace('\\', '/')


def is_under(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ''))


class ImageIndex:
    """Images by name, whatever their suffix."""

    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem, self._by_place = defaultdict(list), defaultdict(list)
        for image in images:
            self._by_stem[stem(image)].append(image)
            self._by_place[os.path.splitext(image)[0]].append(image)
        self._folders = {os.path.dirname(place) for place in self._by_place}

    def has_twin(self, label_file: str) -> bool:
        return stem(label_file) in self._by_stem

    def twin(self, label_file: str, declared: str) -> str | None:
        """The image of a file that labels one. `declared` comes second: renaming makes it stale."""
        declared, folder = posix(declared), os.path.dirname(label_file)
        for name in (stem(label_file), stem(declared)):
            found = self._by_place.get(os.path.join(folder, name))
            if not found and (found := self._by_stem.get(name)) and folder in self._folders:
                # Where labels lie beside their images, a namesake elsewhere is another image.
                found = [image for image in found if is_under(image, folder)]
            if found:
                return _likeliest(found, label_file, declared)
        return None

    def named(self, label_file: str, declared: str) -> str | None:
        for name in (declared, unquote(declared)):
            if found := self._by_stem.get(stem(name)):
                return _likeliest(found, label_file, name)
        return None


def _likeliest(images: list[str], label_file: str, declared: str) -> str:
    if len(images) == 1:
        return images[0]
    stated, near = declared.split('/')[::-1], Path(label_file).parent.parts

    def rank(image: str) -> tuple[int, ...]:
        parts = Path(image).parts
        alike = [ours == theirs for ours, theirs in zip(parts[::-1], stated, strict=False)]
        ending = [*alike, False].index(False)
        shared = sum(part in near for part in parts[:-1])
        # A devkit's masks have the same names as its photos.
        return ending if ending > 1 else 0, shared, 'JPEGImages' in parts, ending

    first, second, *_ = sorted(images, key=rank, reverse=True)
    if rank(first) == rank(second):
        raise ValueError(f'its image could be {first} or {second}')
    return first


def locate_images(
    label_file: str, names: Sequence[str], image_dir: str | None, inventory: Inventory
) -> list[str]:
    """The path of each image that a file of many names. One that is nowhere keeps a likely path."""
    names = list(map(posix, names))
    folder = image_dir or _image_folder(label_file, names[:: len(names) // SAMPLE + 1])
    paths = [os.path.normpath(os.path.join(folder, name)) for name in names]
    lost = [i for i, p in enumerate(paths) if p not in inventory.images and not os.path.isfile(p)]
    if lost:
        index = ImageIndex(inventory.scan(folder)[0])
        for i in lost:
            paths[i] = index.named(label_file, names[i]) or paths[i]
    return paths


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
