"""`detect --labels`: a set to correct in a labelling tool, with copies of its images."""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from PIL import Image

from ..core import ClassList, InputError
from ..core.detections import Detections
from ..core.files import PARTIAL
from ..core.images import displayed_size, read_pixels, stored_size
from ..core.owned_folder import LEDGER, LOCK, OwnedFolder
from ..datasets.readers.inventory import LABELS_MARK
from ..datasets.writers import MODEL_MADE, WRITERS, Labelled

COPIED_AS_THEY_ARE = ('.jpg', '.jpeg', '.png')


def check_empty(folder: OwnedFolder) -> None:
    """Labels of two runs would mix into one set, and corrected ones must never be replaced."""
    if any(
        file.name not in (LEDGER, LOCK) and not file.name.startswith(PARTIAL)
        for file in folder.path.iterdir()
    ):
        raise InputError(f'{folder.path} is not empty. Labels need a new folder: choose another.')


def write_labels(
    folder: OwnedFolder, kind: str, found: dict[str, Detections], classes: ClassList
) -> None:
    place, files = WRITERS[kind]
    images = []
    for (file, boxes), stem in zip(found.items(), _distinct_stems(list(found)), strict=True):
        suffix = Path(file).suffix.lower()
        # Tools differ on EXIF turns, so a turned photo is saved upright.
        plain = suffix in COPIED_AS_THEY_ARE and stored_size(file)[2] == 1
        name = stem + (suffix if suffix in COPIED_AS_THEY_ARE else '.png')
        with folder.replacing(folder.path / place / name) as partial:
            if plain:
                shutil.copyfile(file, partial)
            else:
                Image.fromarray(read_pixels(file)[..., ::-1]).save(partial, quality=95)
        images.append(Labelled(name, *displayed_size(file), boxes))
    for name, text in files(images, classes):
        folder.write(name, text)
    folder.write(LABELS_MARK, f'{MODEL_MADE}. Check each box before you train on it.\n')


def _distinct_stems(files: Sequence[str]) -> Iterator[str]:
    """Without spaces, which part the columns of a list of images."""
    taken: set[str] = set()
    for file in files:
        stem = re.sub(r'[^\w.-]', '_', Path(file).stem).lstrip('.') or 'image'
        names = (f'{stem}_{number}' if number > 1 else stem for number in count(1))
        taken.add((name := next(n for n in names if n.casefold() not in taken)).casefold())
        yield name
