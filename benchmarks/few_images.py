"""A few whole images: alone, and with the others as `--unlabelled`."""

import random
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from claims import spread
from command_runs import Figures, kept, score, shared_encodings
from step_data import records_with, write_records

from mmdet_incfew import add_classes
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.readers.annotations import Record
from mmdet_incfew.datasets.records import labels_of

IMAGES_A_CLASS = dict(aquarium=5, tables=10)
METHODS = ('alone', 'unlabelled')


def draw(records: Sequence[Record], labels: int, count: int, seed: int) -> list[Record]:
    shuffled, drawn = random.Random(seed).sample(records, len(records)), list[Record]()
    for label in range(labels):
        drawn += [r for r in shuffled if label in labels_of(r) and r not in drawn][:count]
    return drawn


def run(args: Namespace, name: str, method: str, seed: int) -> Figures:
    train, out = args.data_root / name / 'train', args.work_dir / f'{name}_{method}_{seed}'
    found = read_annotations([train])
    present = sorted({label for record in found.records for label in labels_of(record)})
    classes = ClassList(found.classes[label] for label in present)
    records = records_with(train, classes)
    labelled = draw(records, len(classes), IMAGES_A_CLASS[name], seed)

    def work() -> Figures:
        data = write_records(labelled, classes, Path(f'{out}.json'))
        options: dict[str, Any] = dict(unlabelled=train) if method == 'unlabelled' else {}
        add_classes(args.base, data, out, overwrite=True, **options)
        return score(out, train.with_name('valid'))

    return kept(out / 'figures.json', work)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint")
    parser.add_argument('--data-root', type=Path, default=Path('data/more-sets'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/few_images'))
    parser.add_argument('--only', nargs='+', choices=IMAGES_A_CLASS, default=list(IMAGES_A_CLASS))
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    args, columns, rows = parser.parse_args(), ('New', 'New AP75', 'New AP50:95'), []
    for name in args.only:
        for method in args.methods:
            runs = [run(args, name, method, seed) for seed in args.seeds]
            rows.append((name, method, *(spread(runs, key) for key in columns)))
    print(format_table(('Data', 'Method', *columns), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
