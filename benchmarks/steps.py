"""Steps of `incfew add` on voc-small. Prints old, new and all mAP after the last.

A step gets the small_train images that hold its classes, with only those boxes.
"""

from argparse import ArgumentParser
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from command_runs import GROUPS, RATES, kept, score, shared_encodings
from step_data import write_step_data

from mmdet_incfew import add_classes
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

METHODS: dict[str, dict[str, Any]] = {
    'auto': dict(recipe='auto'),
    'auto-own': dict(recipe='auto', encoder='own'),
    'frozen': dict(recipe='frozen'),
    'frozen-own': dict(recipe='frozen', encoder='own'),
    'paper': dict(recipe='paper'),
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
        model, folder = args.base, work_dir / f'{method}_{protocol}'
        for number, new in enumerate(steps_of(protocol, missing), 1):
            data = write_step_data(train, new, work_dir / f'{"+".join(new)}.json')
            add_classes(model, data, folder / f'step{number}', resume=True, **METHODS[method])
            model = folder / f'step{number}' / 'model.pth'
        figures = kept(folder / 'figures.json', partial(score, model, lists / 'small_val.txt'))
        shares = (percent(figures[key]) for key in (*GROUPS, *RATES))
        rows.append((f'{method}, {protocol}', *shares, f'{figures["boxes"]:.0f}'))
    print(format_table(('Run', *GROUPS, *RATES, 'New boxes an image'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
