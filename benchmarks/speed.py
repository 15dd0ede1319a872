"""Each interface beside stock MMDetection on the same work, as whole processes with cold caches."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from command_runs import INCFEW, kept, score, seconds_of
from mmengine.config import Config
from model_speed import yolo_configs
from step_data import write_step_data

from mmdet_incfew.apis.mim import last_metrics
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations

PYTHON, MIM = (sys.executable, '-c'), (sys.executable, '-m', 'mim')
INFERENCER = """import sys, stock_ops, mmdet.apis
model, folder, batch = sys.argv[1:]
mmdet.apis.DetInferencer(weights=model, show_progress=False)(folder, batch_size=int(batch))"""
DETECT = 'import sys, mmdet_incfew; mmdet_incfew.detect(*sys.argv[1:])'
ADD = 'import sys, mmdet_incfew; mmdet_incfew.add_classes(*sys.argv[1:], overwrite=True)'
LABEL = """import sys; from mmdet_incfew.datasets import AnnotationDataset, PseudoLabelDataset
PseudoLabelDataset(AnnotationDataset(sys.argv[2]), sys.argv[1])"""
# `mim test mmdet` cannot start on mmcv-lite, so stock is spared mim's own time.
STOCK_TEST = """import runpy, stock_ops, mmdet
runpy.run_path(f'{mmdet.__path__[0]}/.mim/tools/test.py', run_name='__main__')"""
SHORTEST_BUDGET = 0.5  # Minutes. Imports, templates and the report take much of this.
Row = tuple[str, float, float]  # What, then the other's seconds and ours.


def photos(args: Namespace, count: int) -> Path:
    folder = args.work_dir / f'photos{count}'
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted((args.data_root / 'VOC2007/JPEGImages').iterdir())[-count:]:
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file.absolute())
    return folder


def detection(args: Namespace) -> Iterator[Row]:
    def command(model: Path) -> float:
        return seconds_of(INCFEW, 'detect', model, folder, '--json', args.work_dir / 'boxes.json')

    for base in args.bases:
        classes = read_checkpoint(base).classes
        grown = [each for each in args.grown if read_checkpoint(each).history[0] == classes]
        for count in (args.images // 10, args.images):
            folder, what = photos(args, count), f'{base.stem}, {count} images'
            stock = seconds_of(*PYTHON, INFERENCER, base, folder, 1)
            yield f'incfew detect, {what}', stock, (ours := command(base))
            yield f'detect(), {what}', stock, seconds_of(*PYTHON, DETECT, base, folder)
            yield f'Pseudo labels, {what}', stock, seconds_of(*PYTHON, LABEL, base, folder)
            for model in grown:
                yield f'incfew detect, grown into {model.name}, {what}', stock, command(model)
        batched = {n: seconds_of(*PYTHON, INFERENCER, base, folder, n) for n in args.batches}
        size, best = min({1: stock, **batched}.items(), key=lambda pair: pair[1])
        yield f'incfew detect, {what}, against its best batch of {size}', best, ours


def training(args: Namespace) -> Iterator[Row]:
    """The first base's classes and the small YOLOv3's config."""
    classes = read_checkpoint(args.bases[0]).classes
    for iterations, every in ((10, 10), (100, 1)):
        labels = write_step_data(args.train, classes, args.work_dir / 'train.json', every=every)
        stock, ours = (args.work_dir / name for name in ('stock.py', 'ours.py'))
        configs = yolo_configs(labels, list(classes), iterations)
        configs[0].custom_imports = dict(imports=['stock_ops'])
        for cfg, file in zip(configs, (stock, ours), strict=True):
            cfg.work_dir = str(file.with_suffix(''))
            cfg.dump(file)
        yield (
            f'mim train, {iterations} iterations',
            seconds_of(*MIM, 'train', 'mmdet', stock),
            seconds_of(*MIM, 'train', 'mmdet_incfew', ours),
        )


def plain_test_config(base: DetectorFile, labels: Path) -> Config:
    *loading, pack = base.test_pipeline
    dataset = dict(
        type='CocoDataset',
        ann_file=str(labels.absolute()),
        data_prefix=dict(img=''),
        metainfo=dict(classes=base.classes.names),
        pipeline=[*loading, dict(type='LoadAnnotations', with_bbox=True), pack],
        test_mode=True,
    )
    sampler = dict(type='DefaultSampler', shuffle=False)
    return Config(
        dict(
            default_scope='mmdet',
            model=base.model,
            test_dataloader=dict(batch_size=1, sampler=sampler, dataset=dataset),
            test_cfg=dict(type='TestLoop'),
            test_evaluator=dict(type='VOCMetric', eval_mode='11points'),
        )
    )


def testing(args: Namespace) -> Iterator[Row]:
    """One config of stock parts for both, on the validation images that hold a base's class."""
    config, work = args.work_dir / 'test.py', args.work_dir / 'test'
    for path in args.bases:
        base = DetectorFile.open(path)
        for size, every in (('a tenth', 10), ('all', 1)):
            labels = write_step_data(args.val, base.classes, work / 'val.json', every=every)
            plain_test_config(base, labels).dump(config)
            times, scores = [], []
            for command in (
                (*PYTHON, STOCK_TEST, config, path),
                (*MIM, 'test', 'mmdet_incfew', config, '--checkpoint', path),
            ):
                times.append(seconds_of(*command, '--work-dir', work))
                scores.append(percent(last_metrics(work)['mAP']))
            what = f'mim test, {path.stem}, {size}: mAP {scores[1]} against {scores[0]}'
            yield what, times[0], times[1]


def step(args: Namespace) -> Iterator[Row]:
    """On the first base. Against the paper's recipe, since stock mmdet can only forget."""
    base = args.bases[0]
    new = ClassList(sorted(read_annotations([args.train]).classes - read_checkpoint(base).classes))
    for size, every in (('a tenth', 10), ('all', 1)):
        folder = args.work_dir / f'step{every}'
        data = write_step_data(args.train, new, folder / 'step.json', every=every)
        add = (INCFEW, 'add', base, data, '--overwrite')
        paper = _timed_and_scored(args, folder / 'paper', *add, '--recipe', 'paper', '--out')
        budget = f'{max(paper[0] / 60 / args.budget_ratio, SHORTEST_BUDGET):.2f}'
        for name, command in {
            'incfew add': (*add, '--out'),
            'add_classes()': (*PYTHON, ADD, base, data),
            f'--max-minutes {budget}': (*add, '--max-minutes', budget, '--out'),
        }.items():
            ours = _timed_and_scored(args, folder / name.strip('-()').split()[0], *command)
            yield f'{name}, {size}: mAP {ours[1]} against {paper[1]}', paper[0], ours[0]


def _timed_and_scored(args: Namespace, out: Path, *command: object) -> tuple[float, str]:
    return kept(
        out / 'figures.json',
        lambda: (seconds_of(*command, out), percent(score(out, args.val)['All'])),
    )


def print_rows(timings: Iterator[Row]) -> None:
    rows = [
        (what, f'{other:.1f}', f'{ours:.1f}', f'{other / ours:.2f}')
        for what, other, ours in timings
    ]
    print(format_table(('Work', 'Other, s', 'Ours, s', 'Times as fast'), rows), flush=True)


def main() -> None:
    parts = dict(detection=detection, training=training, testing=testing, step=step)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('bases', nargs='+', type=Path, help='checkpoints, the small YOLOv3 first')
    parser.add_argument('--grown', nargs='+', type=Path, default=[], help='results of `incfew add`')
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/speed'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    parser.add_argument('--images', type=int, default=1500, help='the larger folder')
    parser.add_argument('--batches', nargs='+', type=int, default=[4, 16], help="stock's to try")
    parser.add_argument('--budget-ratio', type=float, default=11, help="of the paper's time")
    args = parser.parse_args()
    lists = args.data_root / 'VOC2007/ImageSets/Main'
    args.train, args.val = lists / 'small_train.txt', lists / 'small_val.txt'
    for part in args.parts:
        print_rows(parts[part](args))
    print(f'incfew --help: {seconds_of(INCFEW, "--help"):.2f} s')


if __name__ == '__main__':
    main()
