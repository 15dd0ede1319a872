"""Our models beside stock mmdet's, in one process, with random weights on generated data."""

import copy
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mim_runs import ROOT
from mmdet.apis import DetInferencer
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdet_incfew.core.tables import format_table
from mmdet_incfew.datasets import AnnotationDataset
from mmdet_incfew.datasets.shapes import SHAPES, write_shapes
from mmdet_incfew.engine import IncFewRunner
from mmdet_incfew.engine.resolve import resolve
from mmdet_incfew.inference import Predictor

SMALL_YOLO = ROOT / 'configs/incremental/small/yolov3_mbv2_20e_voc-small-base.py'
SMALL_RCNN = ROOT / 'configs/few_shot/small/fsoic_r18_600_voc-small.py'
WARM_UP = 2
HEADER = ('Work', 'Stock, ms', 'Ours, ms', 'Ours / stock')
Timing = tuple[str, float, float]


def now() -> float:
    if get_device() == 'cuda':
        torch.cuda.synchronize()
    return 1000 * time.perf_counter()


def in_turn(repeats: int, *works: Callable[[], object]) -> list[float]:
    """Each one's median milliseconds. Taking turns shares out a busy machine's noise."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, taken in zip(works, times, strict=True):
            start = now()
            work()
            taken.append(now() - start)
    return [median(taken[1:]) for taken in times]


class Stopwatch(Hook):
    """Whole iterations: data loading and every hook are included."""

    def __init__(self) -> None:
        self.starts: list[float] = []

    def before_train_iter(self, *args: Any, **kwargs: Any) -> None:
        self.starts.append(now())

    def milliseconds(self, skipped: int) -> float:
        return (self.starts[-1] - self.starts[skipped]) / (len(self.starts) - 1 - skipped)


def yolo_configs(labels: Path, classes: list[str], iterations: int) -> tuple[Config, Config]:
    """The small YOLOv3's training with none of our parts, and as we ship it."""
    ours = Config.fromfile(SMALL_YOLO)
    ours.update(task=dict(new_classes=classes), param_scheduler=[], log_level='ERROR')
    ours.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
    ours.train_cfg = dict(type='IterBasedTrainLoop', max_iters=iterations)
    ours.default_hooks.checkpoint = dict(type='CheckpointHook', by_epoch=False, interval=iterations)
    ours.log_processor.by_epoch, ours.model.backbone.init_cfg = False, None
    ours.train_dataloader.sampler.type = 'InfiniteSampler'
    ours.train_dataloader.dataset.ann_file = str(labels.absolute())
    stock = copy.deepcopy(ours)
    stock.update(model=resolve(ours).model, runner_type='Runner', task=None)
    stock.optim_wrapper.type = 'OptimWrapper'
    images = dict(img=str(labels.with_suffix('').absolute()))
    stock.train_dataloader.dataset.update(
        type='CocoDataset', metainfo=dict(classes=classes), data_prefix=images
    )
    if get_device() == 'cuda':  # As `incfew add` has it.
        ours.custom_hooks = [dict(type='ChannelsLastHook')]
    return stock, ours


def yolo_iteration(labels: Path, repeats: int) -> Iterator[Timing]:
    times, configs = [], yolo_configs(labels, list(SHAPES), WARM_UP + repeats + 1)
    for kind, cfg in zip((Runner, IncFewRunner), configs, strict=True):
        cfg.work_dir = str(labels.with_name('yolo'))
        runner = kind.from_cfg(cfg)
        runner.register_hook(stopwatch := Stopwatch())
        runner.train()
        times.append(stopwatch.milliseconds(WARM_UP))
    yield 'YOLOv3-MobileNetV2, a training iteration of 16', times[0], times[1]
    images = sorted(map(str, labels.with_suffix('').iterdir()))
    predictor = Predictor(labels.with_name('yolo'))
    inferencer = DetInferencer(weights=predictor.checkpoint.path, show_progress=False)
    stock, ours = in_turn(
        min(repeats, 3), lambda: inferencer(images), lambda: list(predictor.predict(images))
    )
    yield 'YOLOv3-MobileNetV2, detection in an image', stock / len(images), ours / len(images)


def inference(models: list[BaseDetector], labels: Path, size: int, repeats: int) -> list[float]:
    resize = dict(type='Resize', scale=(size, size), keep_ratio=True)
    pipeline = [dict(type='LoadImageFromFile'), resize, dict(type='PackDetInputs')]
    batch = pseudo_collate([AnnotationDataset(str(labels), pipeline=pipeline)[0]])
    models[1].load_state_dict(models[0].state_dict(), strict=False)

    def step(model: BaseDetector) -> Callable[[], object]:
        model.to(get_device()).eval()
        return torch.no_grad()(lambda: model.test_step(batch))

    return in_turn(repeats, *map(step, models))


def calibration(labels: Path, repeats: int) -> Iterator[Timing]:
    ours = Config.fromfile(SMALL_RCNN).model
    ours.roi_head.bbox_head.num_classes = 20
    stock = copy.deepcopy(ours)
    stock.roi_head.type = 'StandardRoIHead'
    for argument in ('alpha', 'caution'):
        stock.roi_head.pop(argument, None)
    models = [MODELS.build(cfg) for cfg in (stock, ours)]
    models[1].roi_head.templates.counts.fill_(1)
    models[1].roi_head.templates.means.uniform_()
    without, calibrated = inference(models, labels, 320, 5 * repeats)
    yield 'Faster R-CNN ResNet-18, inference with calibration', without, calibrated


def cbam(labels: Path, repeats: int) -> Iterator[Timing]:
    ours = Config.fromfile(ROOT / 'configs/incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py').model
    ours.bbox_head.num_classes = 20
    stock = copy.deepcopy(ours)
    stock.backbone.type = 'Darknet'
    models = [MODELS.build(cfg) for cfg in (stock, ours)]
    for layer in models[0].bbox_head.convs_pred:  # A trained head passes few boxes to NMS.
        layer.bias.data.fill_(-10)
    without, attended = inference(models, labels, 416, repeats)
    yield 'YOLOv3 Darknet-53, inference with CBAM', without, attended


PARTS = (yolo_iteration, calibration, cbam)


def shapes_for(folder: Path, repeats: int) -> Path:
    count = 8 * min(repeats, 8) * (8 if get_device() == 'cuda' else 1)
    write_shapes(labels := folder / 'shapes.json', count, size=320, seed=1)
    return labels


def timing_table(repeats: int) -> str:
    with TemporaryDirectory() as folder:
        labels = shapes_for(Path(folder), repeats)
        rows = [
            (name, f'{stock:.1f}', f'{ours:.1f}', f'{ours / stock:.3f}')
            for part in PARTS
            for name, stock, ours in part(labels, repeats)
        ]
    return format_table(HEADER, rows)


if __name__ == '__main__':
    print(timing_table(repeats=20))
