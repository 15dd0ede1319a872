"""Finding the files of a data set in a folder."""

import os
from pathlib import Path

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.webp', '.tif', '.tiff')
SPLIT_NAMES = {'train': ('train',), 'val': ('val', 'valid', 'validation')}


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """At any depth. Leaves out what is hidden, and the twins that macOS puts in archives."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(('.', '__MACOSX'))]
        visible = (name for name in names if not name.startswith('.'))
        found += [Path(parent, name) for name in visible if name.lower().endswith(suffixes)]
    return sorted(found)


def split_folder(folder: Path, split: str) -> Path:
    """The part of an export that is meant for `split`, or the folder itself if it has no parts."""
    for name in SPLIT_NAMES[split]:
        for part in (name, f'images/{name}', f'obj_{name}_data', f'obj_{name.title()}_data'):
            if (folder / part).is_dir():
                return folder / part
    return folder
