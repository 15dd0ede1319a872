"""Checks our VOC splits and metric against published figures. It needs annotations, no images."""

import json
import sys
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import torch

from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table
from mmdet_incfew.datasets import AnnotationDataset, ClassSubsetDataset
from mmdet_incfew.datasets.records import records_of
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections

TOLERANCE = 1e-6


def count_images(devkit: Path, lists: list[str], keep: tuple[str, ...]) -> int:
    files = [name.replace('/', '/ImageSets/Main/') + '.txt' for name in lists]
    source = dict(type='AnnotationDataset', data_root=str(devkit), ann_file=files)
    return len(ClassSubsetDataset(source, keep))


def score_files(devkit: Path, folder: Path, classes: ClassList) -> dict[str, float]:
    found = defaultdict(list)
    for label, name in enumerate(classes):
        for line in (folder / f'comp4_det_test_{name}.txt').read_text().splitlines():
            image, score, *corners = line.split()
            found[image].append([*(float(c) - 1 for c in corners), float(score), label])
    test = AnnotationDataset(
        'VOC2007/ImageSets/Main/test.txt', str(devkit), metainfo=dict(classes=classes.names)
    )
    records = list(records_of(test))
    tables = (torch.tensor(found[record['img_id']]).view(-1, 6) for record in records)
    detections = (Detections(rows[:, :4], rows[:, 4], rows[:, 5].long()) for rows in tables)
    curves = score_detections(records, detections, classes)
    return {name: float(curve['ap']) for name, curve in curves.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('devkit', type=Path, help='the folder with VOC2007 and VOC2012')
    parser.add_argument(
        'detections',
        type=Path,
        help='comp4_det_test_CLASS.txt and reference_ap.json: {"ap": {CLASS: AP}, "mAP": AP}',
    )
    args = parser.parse_args()
    reference = json.loads((args.detections / 'reference_ap.json').read_text())
    classes = ClassList(sorted(reference['ap']))
    old, new = classes.names[:10], classes.names[10:]
    both_years = ['VOC2007/trainval', 'VOC2012/trainval']
    scores = score_files(args.devkit, args.detections, classes)
    rows = [
        ('Images of the step', count_images(args.devkit, both_years[:1], new), 3340),
        ('Images of the base', count_images(args.devkit, both_years, old), 9896),
        ('Test images with an old class', count_images(args.devkit, ['VOC2007/test'], old), 2901),
        *((name, scores[name], reference['ap'][name]) for name in classes),
        ('mAP', fmean(scores.values()), reference['mAP']),
    ]
    shown = [(name, round(ours, 6), round(theirs, 6)) for name, ours, theirs in rows]
    print(format_table(('', 'Ours', 'Reference'), shown))
    sys.exit(any(abs(ours - theirs) > TOLERANCE for _, ours, theirs in rows))


if __name__ == '__main__':
    main()
