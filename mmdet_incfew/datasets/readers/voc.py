"""PASCAL VOC: an XML file for each image."""

from xml.etree.ElementTree import Element

from .annotations import Annotations, is_set, turned

CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')


def read_voc(root: Element, image_id: str, image: str, into: Annotations) -> None:
    width, height = (float(root.findtext(f'size/{s}') or 0) for s in ('width', 'height'))
    record = into.add_image(image_id, image, width, height)
    for box in root.findall('object'):
        # VOC counts pixels from 1; mmdet takes 1 from all four numbers.
        corners = [float(_required(box, f'bndbox/{corner}')) - 1 for corner in CORNERS]
        degrees = 0.0
        if (attributes := box.find('attributes')) is not None:  # CVAT's.
            degrees = float(attributes.findtext("attribute[name='rotation']/value") or 0)
        label = into.label(_required(box, 'name'))
        into.add_box(record, turned(corners, degrees), label, is_set(box.findtext('difficult')))


def _required(element: Element, path: str) -> str:
    text = element.findtext(path, '').strip()
    if not text:
        raise ValueError(f'an <object> has no <{path}>')
    return text
