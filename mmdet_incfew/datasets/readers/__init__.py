"""Annotation files, as people really save them, to mmdet's records."""

from collections.abc import Iterable
from pathlib import Path

from ...core import InputError
from .annotations import Annotations
from .coco import read_coco
from .folders import IMAGE_SUFFIXES, SPLIT_NAMES, files_under, split_folder
from .voc import read_voc_files, read_voc_list
from .yolo import label_file, read_yolo, read_yolo_description

__all__ = ['Annotations', 'read_annotations']


def read_annotations(
    paths: Iterable[str | Path], image_dir: str | Path | None = None, split: str = 'train'
) -> Annotations:
    """Reads COCO, VOC and YOLO files or folders, and folders of bare images, into one set.

    Args:
        image_dir: Where COCO or VOC images are, if not in the format's usual place.
        split: 'train' or 'val': which part to take of an export that has both.
    """
    annotations = Annotations()
    images = Path(image_dir) if image_dir else None
    for path in map(Path, paths):
        suffix = path.suffix.lower()
        if not path.exists():
            raise InputError(f'The annotations {path} do not exist.')
        if path.is_dir():
            _read_folder(path, images, split, annotations)
        elif suffix == '.json':
            read_coco(path, images, annotations)
        elif suffix == '.txt':
            read_voc_list(path, images, annotations)
        elif suffix in ('.yaml', '.yml', '.data', '.names'):
            read_yolo_description(path, split, annotations)
        else:
            raise InputError(
                f'{path} is not a COCO .json, a VOC .txt id list, a YOLO .yaml or a folder.'
            )
    return annotations


def _read_folder(root: Path, image_dir: Path | None, split: str, into: Annotations) -> None:
    folder = split_folder(root, split)
    if xml_files := files_under(folder, ('.xml',)):
        return read_voc_files(xml_files, image_dir or folder, into)
    images = files_under(folder, IMAGE_SUFFIXES)
    if any(label_file(image).is_file() for image in images):
        return read_yolo(images, folder, into)
    if json_files := files_under(folder, ('.json',)) or sorted(root.glob('annotations/*.json')):
        return read_coco(_only_json(json_files, root, split), image_dir, into)
    if not images:
        raise InputError(f'{folder} holds no images, and no COCO, VOC or YOLO labels.')
    for image in images:
        into.add_image(image.stem, str(image), 0, 0)


def _only_json(files: list[Path], root: Path, split: str) -> Path:
    named = [file for file in files if any(name in file.stem for name in SPLIT_NAMES[split])]
    for choice in (files, named):
        if len(choice) == 1:
            return choice[0]
    listed = ', '.join(str(file.relative_to(root)) for file in files[:5])
    raise InputError(f'{root} holds {len(files)} JSON files ({listed}). Name the COCO file to use.')
