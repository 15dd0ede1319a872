"""Whether a set's labelling tool obeyed the EXIF turn of its photos."""

import os
from collections import defaultdict

from ...core import InputError
from ...core.images import QUARTER_TURNS, may_be_turned, stored_size
from .annotations import Annotations, Record


def settle_orientation(annotations: Annotations) -> None:
    """One format's labels are taken for one tool's."""
    by_format = defaultdict(list)
    for record in annotations.records:
        if (file := annotations.label_files[record['img_path']]) == record['img_path']:
            continue  # It has no labels.
        if may_be_turned(record['img_path']):
            by_format[os.path.splitext(file)[1]].append(record)
    for records in by_format.values():
        _settle(records, annotations)


def _settle(records: list[Record], annotations: Annotations) -> None:
    """A stated size shows it for a quarter turn. Photos that keep their size follow those."""
    obeyed: set[bool] = set()
    unclear: list[Record] = []
    for record in records:
        try:
            width, height, orientation = stored_size(record['img_path'])
        except InputError:  # It is named with the other damaged images.
            continue
        stated = record['img_path'] not in annotations.without_size
        if orientation in QUARTER_TURNS and width != height and stated:
            obeyed.add(record['width'] != width)
        elif orientation > 1:
            unclear.append(record)
    if obeyed == {False}:
        for record in unclear:
            width, height, _ = stored_size(record['img_path'])
            record['labelled_as_stored'] = (record['width'], record['height']) == (width, height)
        unclear = [record for record in unclear if not record['labelled_as_stored']]
    if unclear and obeyed != {True}:
        annotations.notes.append(
            f'{len(unclear)} photo(s) have an EXIF turn, and the labels do not show whether the '
            f'tool obeyed it. They are used as displayed: check {unclear[0]["img_path"]}.'
        )
