"""A step on 4x4 mosaics of voc-small, beside the same step on the single images."""

from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from command_runs import add_and_score, shared_encodings
from PIL import Image
from step_data import SMALL_TRAIN, SMALL_VAL, records_with, write_records

from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers.annotations import Record

ACROSS, SIDE = 4, 320


def write_mosaics(records: Sequence[Record], classes: ClassList, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    mosaics, side = [], ACROSS * SIDE
    for number, some in enumerate(batched(records, ACROSS**2)):
        canvas, boxes = Image.new('RGB', (side, side), 'grey'), []
        for place, record in enumerate(some):
            top, left = (SIDE * each for each in divmod(place, ACROSS))
            canvas.paste(Image.open(record['img_path']), (left, top))
            for box in record['instances']:
                corners = zip(box['bbox'], (left, top) * 2, strict=True)
                boxes.append(dict(box, bbox=list(map(sum, corners))))
        canvas.save(path := (folder / f'{number}.jpg').absolute(), quality=95)
        mosaics.append(dict(img_path=str(path), width=side, height=side, instances=boxes))
    return write_records(mosaics, classes, folder.with_suffix('.json'))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', type=Path, help="the base detector's checkpoint")
    parser.add_argument('--classes', nargs='+', default=['horse', 'sofa', 'tvmonitor'])
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/mosaics'))
    parser.add_argument('--every', type=int, default=1, help='score every so many images')
    args = parser.parse_args()
    classes, rows = ClassList(args.classes), []
    folder = args.work_dir / '+'.join(classes)
    train = [each for each in records_with(SMALL_TRAIN, classes) if each['instances']]
    val = records_with(SMALL_VAL, classes)[:: args.every]
    runs = dict(
        single=(
            write_records(train, classes, folder / 'single.json'),
            write_records(val, classes, folder / 'single_val.json'),
        ),
        mosaics=(
            write_mosaics(train, classes, folder / 'train'),
            write_mosaics(val, classes, folder / 'val'),
        ),
    )
    columns = ('New', 'New AP75', 'New AP50:95', 'Right at 0.5')
    for name, (data, tested) in runs.items():
        figures = add_and_score(args.base, [data], folder / name, tested)
        rows.append((name, *(percent(figures[key]) for key in columns), round(figures['seconds'])))
    print(format_table(('Images', *columns, 'Seconds'), rows))


if __name__ == '__main__':
    with shared_encodings():
        main()
