import os
from pathlib import Path
from typing import Any

from ...core import InputError
from ...core.files import read_json
from .annotations import Annotations, is_set


def read_coco(path: Path, image_dir: Path | None, into: Annotations) -> None:
    content = read_json(path)
    if not isinstance(content, dict) or not {'images', 'categories'} <= content.keys():
        raise InputError(f'{path} is not a COCO file: it needs "images" and "categories".')
    try:
        _read(content, image_dir or _find_images(path, content['images']), into)
    except KeyError as error:
        raise InputError(f'{path}: an entry has no {error}.') from None
    except (TypeError, ValueError) as error:
        raise InputError(f'{path}: {error}') from None


def _read(content: dict[str, Any], image_dir: Path, into: Annotations) -> None:
    # Ids are compared as text, since some tools quote them in one place only.
    labels = {str(each['id']): into.label(_name(each)) for each in content['categories']}
    records = {
        str(image['id']): into.add_image(
            image['id'],
            os.path.join(image_dir, _file_name(image)),
            float(image.get('width') or 0),
            float(image.get('height') or 0),
        )
        for image in content['images']
    }
    for kind, by_id in (('categories', labels), ('images', records)):
        if len(by_id) != len(content[kind]):
            raise ValueError(f'two of its {kind} have the same id.')
    for box in content.get('annotations') or ():
        record, label = records.get(str(box['image_id'])), labels.get(str(box['category_id']))
        if record is None or label is None:
            key = 'image_id' if record is None else 'category_id'
            raise ValueError(f'an annotation has the {key} {box[key]!r}, which is not listed.')
        if len(box['bbox']) != 4:
            raise ValueError(f'the bbox {box["bbox"]} is not [x, y, width, height].')
        x, y, width, height = map(float, box['bbox'])
        ignore = is_set(box.get('iscrowd')) or is_set(box.get('ignore'))
        into.add_box(record, (x, y, x + width, y + height), label, ignore)


def _name(category: dict[str, Any]) -> str:
    if category['name'] is None or not str(category['name']).strip():
        raise ValueError(f'the category {category["id"]} has no name.')
    return str(category['name'])


def _file_name(image: dict[str, Any]) -> str:
    return str(image['file_name']).replace('\\', '/')


def _find_images(path: Path, images: list[dict[str, Any]]) -> Path:
    """Beside the file (Roboflow), in `images` (CVAT), or in a folder named after it (COCO)."""
    subset = path.stem.removeprefix('instances_')
    folders = [
        root / folder
        for root in (path.parent, path.absolute().parent.parent)
        for folder in ('', subset, f'images/{subset}', 'images')
    ]
    holding = (f for f in folders if images and (f / _file_name(images[0])).is_file())
    return next(holding, path.parent)
