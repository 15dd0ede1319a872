"""Annotation files, as people really save them, to mmdet's records."""

from collections.abc import Iterable
from pathlib import Path

from ...core import InputError
from .annotations import Annotations
from .coco import read_coco
from .voc import read_voc_folder, read_voc_list

__all__ = ['Annotations', 'read_annotations']


def read_annotations(
    paths: Iterable[str | Path], image_dir: str | Path | None = None
) -> Annotations:
    """Reads COCO JSON files, VOC id lists and folders of VOC XML into one set.

    Args:
        image_dir: Where the images are, if not in the format's usual place.
    """
    annotations = Annotations()
    images = Path(image_dir) if image_dir else None
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f'The annotations {path} do not exist.')
        if path.is_dir():
            read_voc_folder(path, images, annotations)
        elif path.suffix.lower() == '.json':
            read_coco(path, images, annotations)
        elif path.suffix.lower() == '.txt':
            read_voc_list(path, images, annotations)
        else:
            raise InputError(f'{path} is not a COCO .json, a VOC .txt id list or a folder.')
    return annotations
