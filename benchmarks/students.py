"""`incfew distil` with small_train as unlabelled photos, scored on small_val beside the base."""

from argparse import ArgumentParser
from pathlib import Path

from command_runs import GROUPS, kept, score, shared_encodings
from step_data import SMALL_TRAIN, SMALL_VAL

from mmdet_incfew import distil
from mmdet_incfew.core.tables import format_table, percent


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('teacher', type=Path, help='a result of `incfew add`')
    parser.add_argument('--max-minutes', type=float)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/students'))
    args = parser.parse_args()
    out = args.work_dir / args.teacher.stem
    report = distil(args.teacher, SMALL_TRAIN, out, max_minutes=args.max_minutes, resume=True)
    rows = []
    for name, model in dict(teacher=args.teacher, student=out).items():
        figures = kept(out / f'{name}.json', lambda model=model: score(model, SMALL_VAL))  # type: ignore[misc]
        rows.append((name, *(percent(figures[group]) for group in GROUPS)))
    print(format_table(('Model', *GROUPS), rows), f'\n{report["seconds"] / 60:.0f} minutes')


if __name__ == '__main__':
    with shared_encodings():
        main()
