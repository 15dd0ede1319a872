"""CVAT for images 1.1: one XML file for all images."""

import posixpath
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from .annotations import NO_AREA, Annotations, bounds, turned
from .coco import Locate
from .parts import choose_part, part_named


def read_cvat(root: Element, split: str, locate: Locate, into: Annotations) -> None:
    if root.find('track') is not None:
        raise ValueError('it is "CVAT for video". Export the task as "CVAT for images".')
    for name in root.iterfind('meta//label/name'):
        into.label(name.text or '')
    images = root.findall('image')
    parts = [
        part_named(image.get('subset', '')) for image in images
    ]  # A project's export has them.
    if len(set(parts) - {None}) > 1 and (wanted := choose_part(parts, split)):
        images = [image for image, part in zip(images, parts, strict=True) if part == wanted]
    paths = locate([posixpath.join(each.get('subset', ''), each.attrib['name']) for each in images])
    for image, path in zip(images, paths, strict=True):
        size = (float(image.get(side) or 0) for side in ('width', 'height'))
        record = into.add_image(image.get('id', path), path, *size)
        for shape in image:
            if corners := _corners(shape):
                into.add_box(record, corners, into.label(shape.attrib['label']), ignore=False)
            elif shape.tag != 'tag':
                into.changes[NO_AREA] += 1


def _corners(shape: Element) -> Sequence[float] | None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    degrees = float(shape.get('rotation') or 0)
    match shape.tag:
        case 'box':
            return turned(numbers('xtl', 'ytl', 'xbr', 'ybr'), degrees)
        case 'ellipse':
            x, y, across, down = numbers('cx', 'cy', 'rx', 'ry')
            return turned((x - across, y - down, x + across, y + down), degrees, oval=True)
        case 'polygon':
            return bounds(list(map(float, shape.attrib['points'].replace(';', ',').split(','))))
        case 'mask':
            x, y, width, height = numbers('left', 'top', 'width', 'height')
            return x, y, x + width, y + height
        case 'cuboid':
            return bounds(numbers(*(a + b + c for c in '12' for b in ('tl', 'br') for a in 'xy')))
    return None
