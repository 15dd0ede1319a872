"""LabelMe and X-AnyLabeling: a JSON file for each image."""

import math
from collections import defaultdict
from typing import Any

from .annotations import NO_AREA, Annotations, bounds, is_set
from .image_finder import stem

NOT_CLASSES = ('__ignore__', '_background_')
WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def read_labelme(content: dict[str, Any], image: str, into: Annotations) -> None:
    size = (float(content.get(side) or 0) for side in ('imageWidth', 'imageHeight'))
    record = into.add_image(stem(image), image, *size)
    objects = defaultdict[tuple[int, bool, object], list[float]](list)
    for index, shape in enumerate(content['shapes']):
        kind, points = shape.get('shape_type') or 'polygon', shape['points']
        if kind in WITHOUT_AREA:
            into.changes[NO_AREA] += 1
            continue
        if shape.get('label') in NOT_CLASSES:
            into.changes['dropped: marked as background or to be ignored'] += 1
            continue
        if kind == 'circle':
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        if shape['label'] is None or not str(shape['label']).strip():
            raise ValueError('a shape has no label.')
        # Outlines of one group are pieces of one object.
        group = shape.get('group_id') if kind in ('polygon', 'mask') else None
        which = (index, None) if group is None else (None, group)
        key = into.label(str(shape['label'])), is_set(shape.get('difficult')), which
        objects[key] += [float(number) for point in points for number in point]
    for (label, difficult, _), numbers in objects.items():
        into.add_box(record, bounds(numbers), label, difficult)
