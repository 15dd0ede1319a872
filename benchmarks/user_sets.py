"""`incfew add` on two public sets that are nothing like VOC: blood cells and chess pieces.

`within`: a base learns some of a set's classes, and the command adds the rest.
`across`: the command adds all of a set's classes to the given detector. Plain fine-tuning,
beside it, sees as many images.
"""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mim_runs import ROOT, run_once
from mmengine.config import Config

from mmdet_incfew import add_classes
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

FINE_TUNING = ROOT / 'configs/incremental/small/yolov3_mbv2_finetune_10e_voc-small.py'
PIECES = ('bishop', 'king', 'knight', 'pawn', 'queen', 'rook')
BASE_EPOCHS = 15
ENCODERS = {'DINOv2-S': None, 'own': 'own'}
Row = tuple[str, str, float | None, float | None, float]


@dataclass
class UserSet:
    train: str
    val: str
    first: list[str]
    rest: list[str]


SETS = {
    'bccd': UserSet(
        'ImageSets/Main/train.txt', 'ImageSets/Main/test.txt', ['RBC'], ['WBC', 'Platelets']
    ),
    'chess': UserSet(
        'train', 'valid', *([f'{side}-{piece}' for piece in PIECES] for side in ('white', 'black'))
    ),
}


def files(args: Namespace, name: str) -> list[Path]:
    return [args.sets.absolute() / name / part for part in (SETS[name].train, SETS[name].val)]


def fine_tune(args: Namespace, name: str, classes: list[str], work_dir: Path, epochs: int) -> float:
    """The whole network learns these classes and no others. Returns their mAP."""
    train, val = files(args, name)
    options = {
        'load_from': args.base,
        'task.classes': ','.join(classes),
        'train_dataloader.dataset.ann_file': train,
        'train_dataloader.batch_size': 8,
        'val_dataloader.dataset.ann_file': val,
        'train_cfg.max_epochs': epochs,
        'train_cfg.val_interval': epochs,
    }
    return run_once(FINE_TUNING, work_dir, options)['mAP']


def add(args: Namespace, name: str, base: Path, classes: list[str], folder: Path) -> Iterator[Row]:
    train, val = files(args, name)
    for title in args.encoders:
        options: dict[str, Any] = dict(
            val=val, classes=classes, encoder=ENCODERS[title], resume=True
        )
        means = add_classes(base, train, folder / title, **options)['means']
        old, new = means['old'], means['new']
        yield f'{name}, {folder.name}', title, old['ap_before'], old['ap_after'], new['ap_after']


def within(args: Namespace, name: str, folder: Path) -> Iterator[Row]:
    fine_tune(args, name, SETS[name].first, folder / 'base', BASE_EPOCHS)
    yield from add(args, name, folder / 'base', SETS[name].rest, folder)


def across(args: Namespace, name: str, folder: Path) -> Iterator[Row]:
    classes = SETS[name].first + SETS[name].rest
    yield from add(args, name, args.base, classes, folder)
    ours = Config.fromfile(folder / args.encoders[0] / 'config.py')
    seen = ours.train_cfg.max_iters * ours.train_dataloader.batch_size
    epochs = math.ceil(seen / len(read_annotations(files(args, name)[:1]).records))
    plain = fine_tune(args, name, classes, folder / 'plain', epochs)
    yield f'{name}, across', f'fine-tuning, {epochs} epochs', None, None, plain


def main() -> None:
    parts = dict(within=within, across=across)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help='a YOLOv3-MobileNetV2 checkpoint')
    parser.add_argument('sets', type=Path, help='the folder that holds bccd/ and chess/')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/user_sets'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--only', nargs='+', choices=SETS, default=list(SETS))
    parser.add_argument('--encoders', nargs='+', choices=ENCODERS, default=['DINOv2-S'])
    args = parser.parse_args()
    rows = [
        (*row[:2], *map(percent, row[2:]))
        for part in args.parts
        for name in args.only
        for row in parts[part](args, name, args.work_dir / name / part)
    ]
    print(format_table(('Data', 'Method', 'Old AP before', 'Old AP after', 'New AP'), rows))


if __name__ == '__main__':
    main()
