"""PASCAL VOC: an XML file for each image."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from .annotations import Annotations, is_set, turned

CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
TURNED_BOX = ('cx', 'cy', 'w', 'h', 'angle')


def read_voc(root: Element, image_id: str, image: str, into: Annotations) -> None:
    width, height = (float(root.findtext(f'size/{s}') or 0) for s in ('width', 'height'))
    record = into.add_image(image_id, image, width, height)
    for box in root.findall('object'):
        label = into.label(_required(box, 'name'))
        into.add_box(record, _corners(box), label, is_set(box.findtext('difficult')))


def _corners(box: Element) -> Sequence[float]:
    if box.find('robndbox') is not None:  # roLabelImg's.
        x, y, w, h, angle = (float(_required(box, f'robndbox/{key}')) for key in TURNED_BOX)
        return turned((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle))
    # VOC counts pixels from 1; mmdet takes 1 from all four numbers.
    if (sides := box.find('bndbox')) is None:
        raise ValueError('an <object> has no <bndbox>')
    corners = [float(_required(sides, corner)) - 1 for corner in CORNERS]
    if (attributes := box.find('attributes')) is None:
        return corners
    return turned(corners, float(attributes.findtext("attribute[name='rotation']/value") or 0))


def _required(element: Element, path: str) -> str:
    text = element.findtext(path, '').strip()
    if not text:
        raise ValueError(f'an <object> has no <{path}>')
    return text
