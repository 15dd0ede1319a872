"""`incfew add` on a few shots of the classes that a base lacks, scored on small_val.

A run gets only the shots' images and boxes, which are those of few_shot.py. Times are of the whole
process, with cold caches and no `--val`.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from command_runs import RATES, Figures, add_and_score, kept, score, shared_encodings
from feature_cache import milliseconds
from few_shot import TFA, spread
from matplotlib.figure import Figure
from step_data import write_step_data

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

METHODS = {'auto': [], 'no-train': ['--no-train'], 'own': ['--encoder', 'own']}
TFA_ITERATIONS, TIMED_ITERATIONS = 4000, 50
STEP_SHOTS = 10
Row = tuple[str, list[Figures]]


def data_of(args: Namespace, classes: ClassList, shots: int | None, seed: int) -> Path:
    copy = args.work_dir / f'{"+".join(classes)}_{shots}_{seed}.json'
    return write_step_data(args.train, classes, copy, shots, seed)


def run(args: Namespace, method: str, shots: int | None, seed: int) -> Figures:
    data, out = data_of(args, args.new, shots, seed), args.work_dir / f'{method}_{shots}_{seed}'
    return add_and_score(args.base, [data], out, args.val, *METHODS[method])


def table(args: Namespace) -> Iterator[Row]:
    for method in args.methods:
        for shots in args.shots:
            yield f'{method}, {shots}', [run(args, method, shots, seed) for seed in args.seeds]


def curve(args: Namespace) -> Iterator[Row]:
    """From one shot to all boxes, with the first seed."""
    runs = {str(shots or 'all'): run(args, 'auto', shots, args.seeds[0]) for shots in args.curve}
    figure = Figure((5, 3.4), layout='constrained')
    axes = figure.add_subplot(xlabel='Boxes a class', ylabel='Novel AP50', ylim=(0, 100))
    axes.plot(list(runs), [100 * each['New'] for each in runs.values()], 'o-')
    figure.savefig(args.work_dir / 'curve.png')
    yield from ((f'curve, {shots}', [each]) for shots, each in runs.items())


def steps(args: Namespace) -> Iterator[Row]:
    """One class at a time, beside all together."""
    seed = args.seeds[0]
    each = [data_of(args, ClassList([name]), STEP_SHOTS, seed) for name in args.new]
    yield f'together, {STEP_SHOTS}', [run(args, 'auto', STEP_SHOTS, seed)]
    apart = add_and_score(args.base, each, args.work_dir / 'steps', args.val)
    yield f'a class at a time, {STEP_SHOTS}', [apart]


def main() -> None:
    parts = dict(table=table, curve=curve, steps=steps)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint")
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/shots'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument('--shots', nargs='+', type=int, default=[1, 5, 10])
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--curve', nargs='+', type=int, default=[1, 5, 10, 30, 0], help='0 is all')
    args = parser.parse_args()
    lists, base = args.data_root / 'VOC2007/ImageSets/Main', read_checkpoint(args.base)
    args.train, args.val = lists / 'small_train.txt', lists / 'small_val.txt'
    args.new = ClassList(sorted(read_annotations([args.train]).classes - base.classes))
    args.work_dir /= args.base.stem

    rows = [
        (
            title,
            *(spread(runs, group) for group in ('Old', 'New')),
            *(percent(fmean(each[rate] for each in runs)) for rate in RATES),
            f'{fmean(each["seconds"] for each in runs):.0f}',
        )
        for part in args.parts
        for title, runs in parts[part](args)
    ]
    print(format_table(('Run, shots', 'Old', 'New', *RATES, 'Seconds'), rows))
    alone = kept(args.work_dir / 'base.json', lambda: score(args.base, args.val))
    print(f'The base alone: {percent(alone["Old"])}')
    if 'roi_head' in base.config.model:
        options = dict(load_from=str(args.base), data_root=str(args.data_root), cached_views=0)
        each = milliseconds(TFA, {**options, 'task.shots': 10}, 5, TIMED_ITERATIONS) / 1000
        print(f"TFA's {TFA_ITERATIONS} uncached iterations: {TFA_ITERATIONS * each:.0f} s")


if __name__ == '__main__':
    with shared_encodings():
        main()
