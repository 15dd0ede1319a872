"""Each interface beside stock MMDetection on the same work, as whole processes with cold caches.

On mmcv-lite, stock mmdet runs only once mmdet_incfew is imported, so it pays for that import too.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from command_runs import INCFEW, add_and_score, seconds_of
from model_speed import yolo_configs
from step_data import write_step_data

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.shapes import SHAPES, write_shapes

PYTHON, MIM = (sys.executable, '-c'), (sys.executable, '-m', 'mim')
INFERENCER = """import sys, mmdet_incfew, mmdet.apis
model, folder, batch = sys.argv[1:]
mmdet.apis.DetInferencer(weights=model, show_progress=False)(folder, batch_size=int(batch))"""
DETECT = 'import sys, mmdet_incfew; mmdet_incfew.detect(*sys.argv[1:])'
LABEL = """import sys; from mmdet_incfew.datasets import AnnotationDataset, PseudoLabelDataset
PseudoLabelDataset(AnnotationDataset(sys.argv[2]), sys.argv[1])"""
STOCK_TEST = """import runpy, mmdet_incfew, mmdet
runpy.run_path(f'{mmdet.__path__[0]}/.mim/tools/test.py', run_name='__main__')"""
Row = tuple[str, float, float]  # What, then the other's seconds and ours.


def photos(args: Namespace, count: int) -> Path:
    folder = args.work_dir / f'photos{count}'
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted((args.data_root / 'VOC2007/JPEGImages').iterdir())[-count:]:
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file.absolute())
    return folder


def detection(args: Namespace) -> Iterator[Row]:
    boxes = ('--json', args.work_dir / 'boxes.json')
    for name, base in (('YOLOv3', args.yolo), ('Faster R-CNN', args.rcnn)):
        for count in (args.images // 10, args.images):
            folder, what = photos(args, count), f'{name}, {count} images'
            stock = seconds_of(*PYTHON, INFERENCER, base, folder, 1)
            yield (
                f'incfew detect, {what}',
                stock,
                seconds_of(INCFEW, 'detect', base, folder, *boxes),
            )
            yield f'detect(), {what}', stock, (ours := seconds_of(*PYTHON, DETECT, base, folder))
            yield f'Pseudo labels, {what}', stock, seconds_of(*PYTHON, LABEL, base, folder)
        batched = {n: seconds_of(*PYTHON, INFERENCER, base, folder, n) for n in args.batches}
        size, best = min({1: stock, **batched}.items(), key=lambda pair: pair[1])
        yield f'detect(), {what}, against its best batch of {size}', best, ours
    if args.grown:
        ours = seconds_of(INCFEW, 'detect', args.grown, folder, *boxes)
        yield f'incfew detect, grown {what}, against the base', stock, ours


def mim(args: Namespace) -> Iterator[Row]:
    for iterations in (10, 100):
        labels, work = args.work_dir / f'shapes{iterations}.json', args.work_dir / 'mim'
        write_shapes(labels, 10 * iterations, size=320)
        stock, ours = (args.work_dir / name for name in ('stock.py', 'ours.py'))
        configs = yolo_configs(labels, list(SHAPES), iterations)
        for cfg, file in zip(configs, (stock, ours), strict=True):
            cfg.work_dir = str(work)
            cfg.dump(file)
        yield (
            f'mim train, {iterations} iterations',
            seconds_of(*MIM, 'train', 'mmdet', stock),
            seconds_of(*MIM, 'train', 'mmdet_incfew', ours),
        )
        saved = work / f'iter_{iterations}.pth'
        yield (
            f'mim test, {10 * iterations} images',
            seconds_of(*PYTHON, STOCK_TEST, stock, saved),
            seconds_of(*MIM, 'test', 'mmdet_incfew', ours, '--checkpoint', saved),
        )


def step(args: Namespace) -> Iterator[Row]:
    """Against the paper's recipe, since stock mmdet can only forget."""
    lists = args.data_root / 'VOC2007/ImageSets/Main'
    train, val = lists / 'small_train.txt', lists / 'small_val.txt'
    new = ClassList(sorted(read_annotations([train]).classes - read_checkpoint(args.yolo).classes))
    data = write_step_data(train, new, args.work_dir / 'step.json')
    paper = add_and_score(args.yolo, data, args.work_dir / 'paper', val, '--recipe', 'paper')
    budget = ('--max-minutes', f'{paper["seconds"] / 60 / args.budget_ratio:.2f}')
    for name, flags in (('default', ()), ('budget', budget)):
        ours = add_and_score(args.yolo, data, args.work_dir / name, val, *flags)
        scores = f'mAP {percent(ours["All"])} against {percent(paper["All"])}'
        yield f'incfew add, 10+10, {name}: {scores}', paper['seconds'], ours['seconds']


def main() -> None:
    parts = dict(detection=detection, mim=mim, step=step)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('yolo', type=Path, help='the small YOLOv3 base')
    parser.add_argument('rcnn', type=Path, help='the small Faster R-CNN base')
    parser.add_argument('--grown', type=Path, help='a result of `incfew add` on the latter')
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/speed'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--images', type=int, default=1500, help='the larger folder')
    parser.add_argument('--batches', nargs='+', type=int, default=[4, 16], help="stock's to try")
    parser.add_argument('--budget-ratio', type=float, default=11, help="of the paper's time")
    args = parser.parse_args()
    rows = [
        (what, f'{other:.1f}', f'{ours:.1f}', f'{other / ours:.2f}')
        for part in args.parts
        for what, other, ours in parts[part](args)
    ]
    print(format_table(('Work', 'Other, s', 'Ours, s', 'Times as fast'), rows))
    print(f'incfew --help: {seconds_of(INCFEW, "--help"):.2f} s')


if __name__ == '__main__':
    main()
