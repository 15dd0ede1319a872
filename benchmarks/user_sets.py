"""`incfew add` on public sets that are nothing like VOC.

It adds all of a set's classes to the given detector.
"""

import math
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from command_runs import add_and_score, kept, score, shared_encodings
from mim_runs import ROOT, run_once
from step_data import SMALL_VAL, write_step_data

from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

FINE_TUNING = ROOT / 'configs/incremental/small/yolov3_mbv2_finetune_10e_voc-small.py'
PIECES = ('bishop', 'king', 'knight', 'pawn', 'queen', 'rook')
# Without a stray class.
CHESS = [f'{side}-{piece}' for side in ('white', 'black') for piece in PIECES]
# The folder, its parts, and its classes unless they are all that have boxes.
SETS = {
    'aquarium': ('more-sets/aquarium', 'train', 'valid', []),
    'tables': ('more-sets/tables', 'train', 'valid', []),
    'bccd': ('user-sets/bccd', 'ImageSets/Main/train.txt', 'ImageSets/Main/test.txt', []),
    'chess': ('user-sets/chess', 'train', 'valid', CHESS),
}
COLUMNS = (
    'New',
    'New COCO AP50',
    'New AP75',
    'New AP50:95',
    'New precision',
    'New recall',
    'Right at 0.5',
    'Twins',
)


def fine_tune(args: Namespace, train: Path, val: Path, classes: ClassList, folder: Path) -> float:
    """The whole network learns these classes and no others. Returns their mAP."""
    epochs = math.ceil(args.fine_tune / math.ceil(len(read_annotations([train]).records) / 8))
    settings = {
        'load_from': args.base,
        'task.classes': ','.join(classes),
        'train_dataloader.dataset.ann_file': train.absolute(),
        'train_dataloader.batch_size': 8,
        'val_dataloader.dataset.ann_file': val.absolute(),
        'train_cfg.max_epochs': epochs,
        'train_cfg.val_interval': epochs,
        'default_hooks.checkpoint.interval': epochs,
    }
    return max(
        run_once(
            FINE_TUNING, folder / f'plain_{rate}', {**settings, 'optim_wrapper.optimizer.lr': rate}
        )['mAP']
        for rate in args.lr
    )


def row(args: Namespace, name: str) -> list[str]:
    place, *parts, named = SETS[name]
    train, val = (args.data_root / place / str(part) for part in parts)
    folder, found = (
        args.work_dir / f'{name}_{args.shots or "all"}{"_thorough" * args.thorough}',
        read_annotations([train]),
    )
    labelled = {box['bbox_label'] for record in found.records for box in record['instances']}
    classes = ClassList(named or [found.classes[label] for label in sorted(labelled)])
    if args.shots:
        train = write_step_data(train, classes, folder.with_suffix('.json'), args.shots)
    flags = ['--classes', *classes, *['--thorough'] * args.thorough]
    figures = add_and_score(args.base, [train], folder, val, *flags)
    old = args.old and kept(folder / 'old.json', partial(score, folder, SMALL_VAL))['Old']
    plain = args.fine_tune and fine_tune(args, train, val, classes, folder)
    shares = [*(figures[key] for key in COLUMNS), old or None, plain or None]
    return [name, *map(percent, shares), f'{figures["seconds"]:.0f}']


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help='a YOLOv3-MobileNetV2 checkpoint')
    parser.add_argument('--data-root', type=Path, default=Path('data'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/user_sets'))
    parser.add_argument('--only', nargs='+', choices=SETS, default=list(SETS))
    parser.add_argument('--shots', type=int, help='boxes a class')
    parser.add_argument('--thorough', action='store_true')
    parser.add_argument('--old', action='store_true', help="also test the base's classes")
    parser.add_argument('--fine-tune', type=int, metavar='ITERATIONS', help='also do that')
    parser.add_argument('--lr', nargs='+', type=float, default=[0.001, 0.002, 0.004])
    args = parser.parse_args()
    rows = [row(args, name) for name in args.only]
    print(format_table(('Data', *COLUMNS, 'VOC mAP', 'By fine-tuning', 'Seconds'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
