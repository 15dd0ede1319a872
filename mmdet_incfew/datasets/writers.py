"""Detections as labels, laid out as CVAT and Label Studio import them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import yaml

from ..core import ClassList
from ..core.detections import Detections
from .readers.voc import CORNERS

MODEL_MADE = 'Model-labelled by mmdet_incfew'
Files = Iterator[tuple[str, str]]  # Names within the folder, and their text.


class Labelled(NamedTuple):
    """`name` is the image's file name within the format's folder of images."""

    name: str
    width: int
    height: int
    found: Detections

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    def boxes(self) -> Iterator[tuple[list[float], float, int]]:
        for corners, score, label in zip(*(column.tolist() for column in self.found), strict=True):
            x1, y1, x2, y2 = rounded = [round(corner, 2) for corner in corners]
            if x1 < x2 and y1 < y2:
                yield rounded, round(score, 4), label


def coco_files(images: Sequence[Labelled], classes: ClassList) -> Files:
    boxes: list[dict[str, object]] = []
    for number, image in enumerate(images, 1):
        for (x1, y1, x2, y2), score, label in image.boxes():
            width, height = round(x2 - x1, 2), round(y2 - y1, 2)
            ids = dict(id=len(boxes) + 1, image_id=number, category_id=label + 1)
            shape = dict(bbox=[x1, y1, width, height], area=width * height, segmentation=[])
            boxes.append(dict(**ids, **shape, iscrowd=0, score=score))
    content = dict(
        info=dict(description=MODEL_MADE),
        licenses=[],
        categories=[dict(id=n, name=name, supercategory='') for n, name in enumerate(classes, 1)],
        images=[
            dict(id=n, file_name=each.name, width=each.width, height=each.height)
            for n, each in enumerate(images, 1)
        ],
        annotations=boxes,
    )
    yield 'annotations/instances_default.json', json.dumps(content, ensure_ascii=False)


def yolo_files(images: Sequence[Labelled], classes: ClassList) -> Files:
    for image in images:
        lines = []
        for (x1, y1, x2, y2), _, label in image.boxes():
            pixels = ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
            sides = zip(pixels, (image.width, image.height) * 2, strict=True)
            lines.append(f'{label} {" ".join(f"{value / side:.8f}" for value, side in sides)}\n')
        yield f'labels/train/{image.stem}.txt', ''.join(lines)
    description = dict(train='train.txt', names=dict(enumerate(classes)))
    yield 'data.yaml', f'# {MODEL_MADE}\n{yaml.safe_dump(description, allow_unicode=True)}'
    yield 'train.txt', ''.join(f'./images/train/{image.name}\n' for image in images)


def voc_files(images: Sequence[Labelled], classes: ClassList) -> Files:
    for image in images:
        root = _fill(Element('annotation'), filename=image.name)
        _fill(SubElement(root, 'source'), annotation=MODEL_MADE)
        _fill(SubElement(root, 'size'), width=image.width, height=image.height, depth=3)
        for corners, _, label in image.boxes():
            box = _fill(SubElement(root, 'object'), name=classes[label], difficult=0)
            from_one = (round(corner + 1, 2) for corner in corners)
            _fill(SubElement(box, 'bndbox'), **dict(zip(CORNERS, from_one, strict=True)))
        ElementTree.indent(root)
        yield f'Annotations/{image.stem}.xml', ElementTree.tostring(root, 'unicode')
    yield 'ImageSets/Main/train.txt', ''.join(f'{image.stem}\n' for image in images)
    yield 'labelmap.txt', ''.join(f'{name}:::\n' for name in classes)


def _fill(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent


# Each format's folder of images, and what gives its other files.
WRITERS = dict(
    coco=('images/default', coco_files),
    yolo=('images/train', yolo_files),
    voc=('JPEGImages', voc_files),
)
