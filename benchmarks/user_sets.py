"""`incfew add` on two public sets that are nothing like VOC: blood cells and chess pieces.

`within`: a base learns some of a set's classes, and the command adds the rest.
`across`: the command adds all of a set's classes to the given detector, whose own are tested on
small_val. Plain fine-tuning, beside it, sees as many images.
`shots`: the same from ten shots a class. Fine-tuning gets the best of several rates.
"""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from command_runs import kept, score, shared_encodings
from mim_runs import ROOT, run_once
from mmengine.config import Config
from step_data import write_step_data

from mmdet_incfew import add_classes
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

FINE_TUNING = ROOT / 'configs/incremental/small/yolov3_mbv2_finetune_10e_voc-small.py'
SMALL_VAL = Path('data/voc-small/VOC2007/ImageSets/Main/small_val.txt')
PIECES = ('bishop', 'king', 'knight', 'pawn', 'queen', 'rook')
BASE_EPOCHS, FEWEST_ITERATIONS = 15, 200
ENCODERS = {'DINOv2-S': None, 'own': 'own'}
Row = tuple[str, float | None, float | None, float]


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


def fine_tune(
    args: Namespace, data: list[Path], classes: list[str], work_dir: Path, **options: object
) -> float:
    """The whole network learns these classes and no others. Returns their mAP."""
    epochs, rate = options['epochs'], options.get('rate')
    settings = {
        'load_from': args.base,
        'task.classes': ','.join(classes),
        'train_dataloader.dataset.ann_file': data[0].absolute(),
        'train_dataloader.batch_size': 8,
        'val_dataloader.dataset.ann_file': data[1],
        'train_cfg.max_epochs': epochs,
        'train_cfg.val_interval': epochs,
        'default_hooks.checkpoint.interval': epochs,
        **({'optim_wrapper.optimizer.lr': rate} if rate else {}),
    }
    return run_once(FINE_TUNING, work_dir, settings)['mAP']


def add(
    args: Namespace, data: list[Path], base: Path, classes: list[str], folder: Path
) -> Iterator[Row]:
    for title in args.encoders:
        options: dict[str, Any] = dict(classes=classes, encoder=ENCODERS[title], resume=True)
        means = add_classes(base, data[0], folder / title, val=data[1], **options)['means']
        before, after = means['old']['ap_before'], means['old']['ap_after']
        if base == args.base:
            before, after = (
                kept(saved, partial(score, model, args.base_val))['Old']
                for model, saved in (
                    (base, args.work_dir / 'base.json'),
                    (folder / title, folder / title / 'figures.json'),
                )
            )
        yield title, before, after, means['new']['ap_after']


def within(args: Namespace, name: str, folder: Path) -> Iterator[Row]:
    data = files(args, name)
    fine_tune(args, data, SETS[name].first, folder / 'base', epochs=BASE_EPOCHS)
    yield from add(args, data, folder / 'base', SETS[name].rest, folder)


def across(args: Namespace, name: str, folder: Path, shots: int | None = None) -> Iterator[Row]:
    data, classes = files(args, name), SETS[name].first + SETS[name].rest
    if shots:
        data[0] = write_step_data(data[0], ClassList(classes), folder / 'shots.json', shots)
    yield from add(args, data, args.base, classes, folder)
    ours = Config.fromfile(folder / args.encoders[0] / 'config.py')
    iterations = max(ours.train_cfg.max_iters, FEWEST_ITERATIONS)
    epochs = math.ceil(iterations / math.ceil(len(read_annotations(data[:1]).records) / 8))
    for rate in args.lr if shots else [None]:
        plain = fine_tune(args, data, classes, folder / f'plain_{rate}', epochs=epochs, rate=rate)
        yield f'fine-tuning, {epochs} epochs' + (f' at {rate}' if rate else ''), None, None, plain


def main() -> None:
    parts: dict[str, Any] = dict(within=within, across=across, shots=partial(across, shots=10))
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help='a YOLOv3-MobileNetV2 checkpoint')
    parser.add_argument('sets', type=Path, help='the folder that holds bccd/ and chess/')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/user_sets'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--only', nargs='+', choices=SETS, default=list(SETS))
    parser.add_argument('--encoders', nargs='+', choices=ENCODERS, default=['DINOv2-S'])
    parser.add_argument('--lr', nargs='+', type=float, default=[0.001, 0.002, 0.004])
    parser.add_argument('--base-val', type=Path, default=SMALL_VAL)
    args = parser.parse_args()
    rows = [
        (f'{name}, {part}', row[0], *map(percent, row[1:]))
        for part in args.parts
        for name in args.only
        for row in parts[part](args, name, args.work_dir / name / part)
    ]
    print(format_table(('Data', 'Method', 'Old AP before', 'Old AP after', 'New AP'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
