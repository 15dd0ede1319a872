"""Steps of `incfew add` on voc-small. Prints old, new and all mAP after the last, and their time.

A step gets the small_train images that hold its classes, with only those boxes.
"""

from argparse import ArgumentParser
from itertools import product
from pathlib import Path

from command_runs import GROUPS, RATES, add_and_score, shared_encodings
from step_data import write_step_data

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

METHODS = {
    'auto': [],
    'auto-own': ['--encoder', 'own'],
    'frozen': ['--recipe', 'frozen'],
    'paper': ['--recipe', 'paper'],
}


def steps_of(protocol: str, missing: ClassList) -> list[ClassList]:
    """A number takes the missing classes that many at a time; anything else names one step's."""
    if not protocol.isdigit():
        return [ClassList(protocol.split(','))]
    names, size = sorted(missing), int(protocol)
    return [ClassList(names[start : start + size]) for start in range(0, len(names), size)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint")
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/steps'))
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=['auto', 'auto-own'])
    parser.add_argument(
        '--protocols',
        nargs='+',
        default=['10', 'horse', 'sofa', 'tvmonitor', '2'],
        help='how many classes each step adds, or the names of one step, joined by commas',
    )
    args = parser.parse_args()
    lists, work_dir = args.data_root / 'VOC2007/ImageSets/Main', args.work_dir / args.base.stem
    train, known = lists / 'small_train.txt', read_checkpoint(args.base).classes
    missing = read_annotations([train]).classes - known

    rows = []
    for protocol, method in product(args.protocols, args.methods):
        datasets = [
            write_step_data(train, new, work_dir / f'{"+".join(new)}.json')
            for new in steps_of(protocol, missing)
        ]
        folder, val = work_dir / f'{method}_{protocol}', lists / 'small_val.txt'
        figures = add_and_score(args.base, datasets, folder, val, *METHODS[method])
        shares = (percent(figures[key]) for key in (*GROUPS, *RATES))
        counts = (f'{figures[key]:.0f}' for key in ('boxes', 'seconds'))
        rows.append((f'{method}, {protocol}', *shares, *counts))
    print(format_table(('Run', *GROUPS, *RATES, 'New boxes an image', 'Seconds'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
