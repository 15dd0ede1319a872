"""The labels that one step of a protocol may see."""

import json
from collections.abc import Iterable
from pathlib import Path

from mmdet_incfew.core import ClassList
from mmdet_incfew.core.files import write_text
from mmdet_incfew.datasets import AnnotationDataset, KShotDataset
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.readers.annotations import Record
from mmdet_incfew.datasets.records import records_of, relabel

VOC_LISTS = Path('data/voc-small/VOC2007/ImageSets/Main')
SMALL_TRAIN, SMALL_VAL = VOC_LISTS / 'small_train.txt', VOC_LISTS / 'small_val.txt'


def records_with(data: Path, classes: ClassList) -> list[Record]:
    """All of a set's images, with the boxes of these classes alone."""
    found = read_annotations([data])
    relabel(found.records, found.classes, classes)
    return found.records


def write_step_data(
    data: Path,
    classes: ClassList,
    copy: Path,
    shots: int | None = None,
    seed: int = 0,
    every: int = 1,
) -> Path:
    """A COCO file of the images that hold one of `classes`, with only those boxes, or shots."""
    metainfo = dict(classes=classes.names)
    dataset = AnnotationDataset(str(data.absolute()), metainfo=metainfo)
    records = records_of(KShotDataset(dataset, shots, seed) if shots else dataset)
    return write_records([each for each in records if each['instances']][::every], classes, copy)


def write_records(records: Iterable[Record], classes: ClassList, copy: Path) -> Path:
    images, boxes = [], list[dict[str, object]]()
    for index, record in enumerate(records):
        size = {side: record[side] for side in ('width', 'height')}
        images.append(dict(id=index, file_name=record['img_path'], **size))
        for box in record['instances']:
            x1, y1, x2, y2 = box['bbox']
            label = dict(category_id=box['bbox_label'], iscrowd=box['ignore_flag'])
            place = dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
            boxes.append(dict(id=len(boxes), image_id=index, **place, **label))
    categories = [dict(id=label, name=name) for label, name in enumerate(classes)]
    write_text(copy, json.dumps(dict(images=images, annotations=boxes, categories=categories)))
    return copy
