"""Annotation files, as people really save them, to mmdet's records."""

import os
from collections.abc import Iterable
from pathlib import Path

from ...collector import collector_paused
from ...core import InputError
from .annotations import SPECKS, Annotations
from .image_finder import is_under
from .label_files import LabelReader
from .orientation import settle_orientation
from .selection import select

__all__ = ['Annotations', 'read_annotations']


def read_annotations(
    paths: Iterable[str | Path],
    image_dir: str | Path | None = None,
    split: str = 'train',
    keep_unlabelled: bool = False,
) -> Annotations:
    """Reads label files, folders with them, and folders of bare images, into one set.

    Args:
        image_dir: Where the images are, if not in the format's usual place.
        split: 'train' or 'val': which part to take of a set that has parts.
        keep_unlabelled: Images that no label file covers join the set, with no boxes.
    """
    annotations = Annotations()
    reader = LabelReader(annotations, os.path.abspath(image_dir) if image_dir else None)
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f'The annotations {path} do not exist.')
        before = set(annotations.files.used)
        with collector_paused():  # It would search a million new boxes again and again.
            for selection in select(os.path.abspath(path), split, annotations.files):
                reader.read(selection, keep_unlabelled)
        if annotations.changes[SPECKS] > sum(len(r['instances']) for r in annotations.records):
            raise InputError(
                f'The boxes in {path} are shares of the image, from 0 to 1, where this format has '
                'pixels. Multiply them by the width and height.'
            )
        if os.path.isdir(path) and not image_dir:
            _note_strangers(os.path.abspath(path), annotations.files.used - before, annotations)
    annotations.files.settle()
    settle_orientation(annotations)
    return annotations


def _note_strangers(folder: str, files: set[str], annotations: Annotations) -> None:
    if outside := [file for file in files if not is_under(file, folder)]:
        annotations.notes.append(
            f'{len(outside)} file(s) from outside {folder} are used, such as {min(outside)}.'
        )
