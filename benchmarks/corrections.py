"""`incfew improve` on voc-small, and how many of the report's suspects are planted faults."""

import copy
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from command_runs import shared_encodings
from step_data import SMALL_TRAIN, SMALL_VAL, records_with, write_records, write_step_data
from torchvision.ops import box_iou

from mmdet_incfew import evaluate, improve
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.inference import Predictor, detect_once
from mmdet_incfew.report.outcomes import CONFIDENT

NEGATIVES, FAULTY_SHARE = 50, 0.05
Row = tuple[object, ...]


def rows_of(model: Path, out: Path) -> dict[str, Any]:
    """With each class's false alarms: its shown boxes that are not right."""
    rows = {row['name']: row for row in evaluate(model, SMALL_VAL, out)['classes']}
    for row in rows.values():
        row['false'] = round(row['found'] * (1 - (row['precision'] or 0)))
    return rows


def weak_classes(args: Namespace) -> Iterator[Row]:
    before, classes = rows_of(args.base, args.work_dir / 'base'), read_checkpoint(args.base).classes
    weakest = ClassList(sorted(classes, key=lambda name: before[name]['ap50'])[:2])
    data = write_step_data(SMALL_TRAIN, weakest, args.work_dir / 'weak.json')
    improve(args.base, data, out := args.work_dir / 'weak', resume=True)
    after = rows_of(out, out / 'eval')
    yield from ((f'{n}: AP50', *(percent(r[n]['ap50']) for r in (before, after))) for n in weakest)
    others = classes - weakest
    yield (
        'Other classes with equal figures',
        len(others),
        sum(before[n] == after[n] for n in others),
    )


def false_alarms(args: Namespace) -> Iterator[Row]:
    """Each class gets its own training images: those without it where it scores highest."""
    before, predictor = rows_of(args.base, args.work_dir / 'base'), Predictor(args.base)
    for name in args.alarms:
        label, classes = predictor.classes.index(name), ClassList(name)
        empty = [each for each in records_with(SMALL_TRAIN, classes) if not each['instances']]
        found = detect_once(predictor, empty, 'Finding false alarms')
        worst = [max(each.scores[each.labels == label].tolist(), default=0) for each in found]
        chosen = sorted(range(len(empty)), key=worst.__getitem__)[-NEGATIVES:]
        data = write_records((empty[at] for at in chosen), classes, args.work_dir / f'{name}.json')
        improve(args.base, data, out := args.work_dir / name, classes=name, overwrite=True)
        if args.near:
            file = DetectorFile.open(out)
            file.model.steps.step1.near = args.near
            file.save(out := out.with_suffix('.pth'))
        pair = before[name], rows_of(out, args.work_dir / 'eval')[name]
        yield f'{name}: false alarms from {CONFIDENT}', *(row['false'] for row in pair)
        yield from (
            (f'{name}: {k}', *(percent(row[k]) for row in pair)) for k in ('recall', 'ap50')
        )


def suspects(args: Namespace) -> Iterator[Row]:
    classes, draws = read_checkpoint(args.grown).classes, random.Random(0)
    records, planted = copy.deepcopy(records_with(SMALL_VAL, classes)), {}
    for record in records:
        faults = planted[record['img_path']] = [[0.0] * 4]
        for box in list(record['instances']):
            if (draw := draws.random()) < 2 * FAULTY_SHARE:
                faults.append(box['bbox'])
            if draw < FAULTY_SHARE:
                record['instances'].remove(box)
            elif draw < 2 * FAULTY_SHARE:
                box['bbox_label'] = (box['bbox_label'] + draws.randrange(1, len(classes))) % len(
                    classes
                )
    data = write_records(records, classes, args.work_dir / 'faulty.json')
    named = evaluate(args.grown, data, args.work_dir / 'faulty')['suspects']
    pairs = (map(torch.tensor, ([each['bbox']], planted[each['image']])) for each in named)
    yield (
        'Suspects, and those that were planted',
        len(named),
        sum(bool(box_iou(*p).max() >= 0.5) for p in pairs),
    )


def main() -> None:
    parts = dict(weak=weak_classes, alarms=false_alarms, suspects=suspects)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint")
    parser.add_argument('grown', type=Path, help='the same with all twenty classes')
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--alarms', nargs='+', default=['car', 'cat', 'cow'], metavar='CLASS')
    parser.add_argument('--near', type=float, help="in place of the review's own")
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/corrections'))
    args = parser.parse_args()
    rows = [row for part in args.parts for row in parts[part](args)]
    print(format_table(('', 'Before', 'After'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
