"""Steps of `incfew add` on voc-small. Prints and plots old, new and all mAP after each.

A step gets the small_train images that hold its classes, with only those boxes.
"""

from argparse import ArgumentParser
from itertools import product
from pathlib import Path
from typing import Any

from command_runs import GROUPS, RATES, group_figures, shared_encodings
from matplotlib.figure import Figure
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


def plot(runs: dict[str, list[dict[str, float]]], file: Path) -> None:
    figure = Figure((12, 3.6), layout='constrained')
    for axes, group in zip(figure.subplots(1, 3, sharey=True), GROUPS, strict=True):
        for title, steps in runs.items():
            axes.plot(range(1, len(steps) + 1), [100 * s[group] for s in steps], 'o-', label=title)
        axes.set(title=f'{group} mAP', xlabel='Step', ylim=(0, 100))
        axes.locator_params(axis='x', integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc='outside right upper')
    figure.savefig(file)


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
    runs: dict[str, list[dict[str, float]]] = {}
    for protocol, method in product(args.protocols, args.methods):
        model, title = args.base, f'{method}, {protocol}'
        runs[title] = steps = []
        for number, new in enumerate(steps_of(protocol, missing), 1):
            data = write_step_data(train, new, work_dir / f'{"+".join(new)}.json')
            out = work_dir / f'{method}_{protocol}' / f'step{number}'
            options = dict(val=lists / 'small_val.txt', resume=True, **METHODS[method])
            report = add_classes(model, data, out, **options)
            steps.append(group_figures(report['classes'], len(known)))
            rows.append((title, number, *map(percent, steps[-1].values())))
            model = out / 'model.pth'
    plot(runs, work_dir / 'steps.png')
    print(format_table(('Run', 'Step', *GROUPS, *RATES), rows))
    print(f'Plot: {work_dir / "steps.png"}')


if __name__ == '__main__':
    with shared_encodings():
        main()
