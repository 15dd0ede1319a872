"""`incfew add` on two public sets that are nothing like VOC: blood cells and chess pieces.

A base learns some of a set's classes, starting from the given detector's weights. The command then
adds the rest: from the set as it is, and from a copy in which the base's classes are not labelled.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

from mim_runs import ROOT, run_once

from mmdet_incfew import add_classes
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

BASE_CONFIG = ROOT / 'configs/incremental/small/yolov3_mbv2_finetune_10e_voc-small.py'
PIECES = ('bishop', 'king', 'knight', 'pawn', 'queen', 'rook')
# Training labels, validation labels, and the base's classes.
SETS = {
    'bccd': ('ImageSets/Main/train.txt', 'ImageSets/Main/test.txt', ['RBC']),
    'chess': ('train', 'valid', [f'white-{piece}' for piece in PIECES]),
}


def without_classes(data: Path, removed: ClassList, copy: Path) -> Path:
    found = read_annotations([data])
    images, boxes = [], []
    for index, record in enumerate(found.records):
        images.append(dict(id=index, file_name=record['img_path']))
        for box in record['instances']:
            x1, y1, x2, y2 = box['bbox']
            if found.classes[box['bbox_label']] not in removed:
                bbox = [x1, y1, x2 - x1, y2 - y1]
                boxes.append(dict(image_id=index, category_id=box['bbox_label'], bbox=bbox))
    categories = [dict(id=label, name=name) for label, name in enumerate(found.classes)]
    copy.write_text(json.dumps(dict(images=images, annotations=boxes, categories=categories)))
    return copy


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help='a YOLOv3-MobileNetV2 checkpoint')
    parser.add_argument('sets', type=Path, help='the folder that holds bccd/ and chess/')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/user_sets'))
    args = parser.parse_args()
    rows = []
    for name, (train_part, val_part, known) in SETS.items():
        train, val = (args.sets.absolute() / name / part for part in (train_part, val_part))
        base = args.work_dir / name / 'base'
        options = {
            'load_from': args.base,
            'task.classes': ','.join(known),
            'train_dataloader.dataset.ann_file': train,
            'train_dataloader.batch_size': 8,
            'val_dataloader.dataset.ann_file': val,
            'train_cfg.max_epochs': 15,
        }
        run_once(BASE_CONFIG, base, options)
        stripped = without_classes(train, ClassList(known), base.with_name('new_only.json'))
        for title, data in (('as it is', train), ('old classes unlabelled', stripped)):
            report = add_classes(base, data, base.with_name(data.stem), val=val, resume=True)
            old, new = report['means']['old'], report['means']['new']
            figures = map(percent, (old['ap_before'], old['ap_after'], new['ap_after']))
            rows.append((f'{name}, {title}', *figures))
    print(format_table(('Data', 'Old AP before', 'Old AP after', 'New AP'), rows))


if __name__ == '__main__':
    main()
