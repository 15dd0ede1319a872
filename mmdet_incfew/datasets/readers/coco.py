from collections.abc import Callable, Sequence
from typing import Any

from pycocotools import mask

from .annotations import Annotations, bounds, is_set, turned

Locate = Callable[[Sequence[str]], list[str]]


def read_coco(content: dict[str, Any], locate: Locate, into: Annotations) -> None:
    # Ids are compared as text, since some tools quote them in one place only.
    labels = {str(each['id']): into.label(_name(each)) for each in content['categories']}
    paths = locate([image['file_name'] for image in content['images']])
    records = {
        str(image['id']): into.add_image(
            image['id'], path, float(image.get('width') or 0), float(image.get('height') or 0)
        )
        for image, path in zip(content['images'], paths, strict=True)
    }
    for kind, by_id in (('categories', labels), ('images', records)):
        if len(by_id) != len(content[kind]):
            raise ValueError(f'two of its {kind} have the same id.')
    for box in content.get('annotations') or ():
        record, label = records.get(str(box['image_id'])), labels.get(str(box['category_id']))
        if record is None or label is None:
            key = 'image_id' if record is None else 'category_id'
            raise ValueError(f'an annotation has the {key} {box[key]!r}, which is not listed.')
        crowd, ignore = box.get('iscrowd'), box.get('ignore')
        ignored = (crowd and is_set(crowd)) or (ignore and is_set(ignore))
        into.add_box(record, _corners(box), label, bool(ignored))


def _corners(box: dict[str, Any]) -> Sequence[float]:
    if not any(box.get('bbox') or ()) and (outline := box.get('segmentation')):
        if isinstance(outline, list):
            flat = (
                [n for part in outline for n in part] if isinstance(outline[0], list) else outline
            )
            return bounds(list(map(float, flat)))
        if isinstance(outline['counts'], list):
            outline = mask.frPyObjects(outline, *outline['size'])
        box = {**box, 'bbox': mask.toBbox(outline).tolist()}
    if len(box['bbox']) != 4:
        raise ValueError(f'the bbox {box["bbox"]} is not [x, y, width, height].')
    x, y, width, height = map(float, box['bbox'])
    corners = (x, y, x + width, y + height)
    if isinstance(attributes := box.get('attributes'), dict):  # CVAT's.
        return turned(corners, float(attributes.get('rotation') or 0))
    return corners


def _name(category: dict[str, Any]) -> str:
    if category['name'] is None or not str(category['name']).strip():
        raise ValueError(f'the category {category["id"]} has no name.')
    return str(category['name'])
