"""Takes the full-size models through training, AMP, a freeze switch, `incfew add` and testing.

It checks their outputs against the CPU in float64, and runs the timings of model_speed.py, on
generated data. Each result is printed as it comes, and a failure stops nothing: the exit status is
then 1. Without a GPU it does the same on the CPU, with smaller images.
"""

import os
import sys
import time
import traceback
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import timm
import torch
from mim_runs import ROOT
from mmdet.models import BaseDetector
from mmdet.models.losses import FocalLoss
from mmengine.config import Config
from mmengine.device import get_device
from model_speed import PARTS, shapes_for
from safetensors.torch import save_file
from torch import Tensor

from mmdet_incfew import add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core.config_tree import nodes_of_type, source_datasets
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.engine import IncFewRunner
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.roi_heads.features import box_features

OLD, NEW = ['circle', 'square'], ['star']
SWITCH = 2  # Iterations on each side of the freeze switch.
TOLERANCE = 1e-3  # Of an output's largest value.
DEVICE = get_device()
VERDICTS = {True: 'ok', False: 'FAILED'}
Check = tuple[str, bool | str]  # Whether it passed, or a timing.


@dataclass
class Case:
    """`first` are the modules that train before the switch; the neck joins them after it."""

    key: str
    name: str
    base: str
    step: str
    size: int
    first: list[str]
    options: dict[str, Any] = field(default_factory=dict)


PREDICTORS = ['roi_head.bbox_head.fc_cls', 'roi_head.bbox_head.fc_reg']
FEW_SHOT = {'task.shots': 2, 'cached_views': 2}
CASES = [
    Case(
        'yolo',
        'YOLOv3 Darknet-53, CBAM',
        'incremental/yolov3_d53_140e_voc07-base.py',
        'incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py',
        416,
        ['bbox_head.convs_pred'],
        # An untrained model is sure of nothing.
        {'train_dataloader.dataset.score_thr': 0.0, 'task.labels': 'new'},
    ),
    Case(
        'rcnn',
        'Faster R-CNN ResNet-101, FSOIC',
        'few_shot/faster-rcnn_r101_18k_voc-base.py',
        'few_shot/fsoic_r101_voc.py',
        800,
        PREDICTORS,
        FEW_SHOT,
    ),
]


def shrunk_config(name: str, folder: Path, size: int, options: dict[str, Any]) -> Config:
    """A shipped config with its model whole, on the generated data, for a few iterations."""
    cfg = Config.fromfile(ROOT / 'configs' / name)
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.update(batch_size=2, num_workers=0, persistent_workers=False)
        for source in source_datasets(loader.dataset):
            source['ann_file'] = str(folder / 'shapes.json')
            resizes = [step for step in source['pipeline'] if 'Resize' in step['type']]
            for step in resizes:
                step.clear()
                step.update(type='Resize', scale=(size, size), keep_ratio=True)
    cfg.train_dataloader.sampler.type = 'InfiniteSampler'
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=2 * SWITCH, val_begin=1000)
    cfg.default_hooks.checkpoint.update(by_epoch=False, interval=SWITCH, save_optimizer=False)
    cfg.model.backbone.update(init_cfg=None, norm_eval=False)
    cfg.optim_wrapper.update(type='AmpOptimWrapper')
    cfg.update(log_level='ERROR', param_scheduler=[], schedule_batch_size=None)
    cfg.log_processor.by_epoch = False
    cfg.merge_from_dict(options)
    return cfg


def train(case: Case, folder: Path, size: int) -> IncFewRunner:
    options: dict[str, Any] = {'task.new_classes': OLD, 'work_dir': str(folder / 'base')}
    options['train_cfg.max_iters'] = 1
    IncFewRunner.from_cfg(shrunk_config(case.base, folder, size, options)).train()
    options = {'task.new_classes': NEW, 'work_dir': str(folder / 'step'), **case.options}
    cfg = shrunk_config(case.step, folder, size, {'load_from': str(folder / 'base'), **options})
    stages = [dict(train=case.first), dict(begin=SWITCH, freeze='backbone')]
    nodes_of_type(cfg.custom_hooks, 'FreezeScheduleHook')[0].update(by_epoch=False, stages=stages)
    runner = IncFewRunner.from_cfg(cfg)
    runner.train()
    return runner


def check_training(case: Case, folder: Path, size: int) -> Iterator[Check]:
    write_shapes(folder / 'shapes.json', 4, OLD + NEW, size=size, seed=1)
    runner = train(case, folder, size)
    base, before, after = (
        read_checkpoint(folder / name).weights
        for name in ('base', f'step/iter_{SWITCH}.pth', 'step')
    )

    def same(first: dict[str, Tensor], second: dict[str, Tensor], part: str) -> bool:
        return all(torch.equal(first[key], second[key]) for key in first if key.startswith(part))

    yield 'weights finite after AMP', all(bool(w.isfinite().all()) for w in after.values())
    yield 'frozen backbone bit-equal', same(base, after, 'backbone')
    yield 'neck bit-equal before the switch', same(base, before, 'neck')
    yield 'neck trains after the switch', not same(before, after, 'neck')
    yield 'predictors train', not same(before, after, case.first[0])
    yield (
        'test reports old and new AP',
        {'pascal_voc/old_mAP', 'pascal_voc/new_mAP'} <= set(runner.test()),
    )


def close(values: list[Tensor], references: list[Tensor]) -> bool:
    return all(
        bool((value.cpu() - reference).abs().max() <= TOLERANCE * reference.abs().max())
        for value, reference in zip(values, references, strict=True)
    )


@torch.no_grad()
def raw_outputs(detector: BaseDetector, images: Tensor) -> list[Tensor]:
    """Outputs from before any top-k or NMS, whose order rounding can change."""
    maps = detector.extract_feat(images)
    if not hasattr(detector, 'roi_head'):
        return list(detector.bbox_head(maps)[0])
    boxes = images.new_tensor([[0, 0, 0.5, 0.9], [0.3, 0.2, 0.6, 0.4]]) * images.size(-1)
    return [*detector.rpn_head(maps)[0], box_features(detector.roi_head, maps, [boxes])]


def check_against_cpu(checkpoint: Path) -> Iterator[Check]:
    torch.backends.cudnn.allow_tf32 = False
    images = torch.randn(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    model = Predictor(checkpoint, fast=False).model
    outputs = raw_outputs(model, images.to(DEVICE))
    references = raw_outputs(model.to('cpu', torch.float64), images.double())
    torch.backends.cudnn.allow_tf32 = True
    yield 'outputs equal float64 on the CPU', close(outputs, references)


def check_ops() -> Iterator[Check]:
    """mmdet computes the focal loss in Python on a CPU, and through mmcv's op on a GPU."""
    from mmcv import ops

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]], device=DEVICE)
    yield 'NMS', ops.nms(boxes, boxes.new_tensor([0.8, 0.9, 0.7]), 0.5)[1].tolist() == [1, 2]
    if DEVICE == 'cpu':
        return
    torch.manual_seed(0)
    logits, labels = torch.randn(64, 5, requires_grad=True), torch.randint(6, (64,))
    losses = [
        FocalLoss(reduction='sum')(logits, labels),
        ops.sigmoid_focal_loss(logits.to(DEVICE), labels.to(DEVICE), 2.0, 0.25, None, 'sum'),
    ]
    expected, found = ([loss, *torch.autograd.grad(loss, logits)] for loss in losses)
    yield 'focal loss and its gradient', close(found, expected)
    for layer in (
        ops.DeformConv2dPack(8, 8, 3),
        ops.ModulatedDeformConv2dPack(8, 8, 3),
        ops.CARAFEPack(8, 2),
    ):
        for weight in layer.parameters():
            torch.nn.init.normal_(weight, std=0.1)
        maps = torch.randn(2, 8, 12, 12, dtype=torch.float64, requires_grad=True)
        outputs = [layer.to(place, maps.dtype)(maps.to(place)) for place in ('cpu', DEVICE)]
        expected, found = ([out, *torch.autograd.grad(out.square().sum(), maps)] for out in outputs)
        yield f'{type(layer).__name__} and its gradient', close(found, expected)


def check_branch(folder: Path) -> Iterator[Check]:
    """`incfew add` on the case's base, with an encoder of random weights."""
    encoder, data = folder / 'test_vit.safetensors', folder / 'shapes.json'
    save_file(timm.create_model('test_vit').state_dict(), encoder)
    images = data.with_suffix('')
    before = detect(folder / 'base', images, score_thr=0)
    short = {'train_cfg.max_iters': 4, 'param_scheduler': [], 'branch.most_views': 8}
    for title, options in (('a branch', dict(cfg_options=short)), ('no training', {})):
        out, settings = folder / title, dict[str, Any](options, no_train=not options)
        add_classes(folder / 'base', data, out, recipe='frozen', encoder=encoder, **settings)
        old = [box for box in detect(out, images, score_thr=0) if box['label'] in OLD]
        scores = [torch.tensor([box['score'] for box in boxes]) for boxes in (old, before)]
        same = len(old) == len(before) > 0 and close(scores[:1], scores[1:])
        yield f'frozen, with {title}, keeps the old detections', same


def timings(part: Callable[..., Any], labels: Path, repeats: int) -> Iterator[Check]:
    for name, stock, ours in part(labels, repeats):
        yield name, f'stock {stock:.1f} ms, ours {ours:.1f} ms ({ours / stock:.3f})'


def report(title: str, checks: Iterable[Check]) -> bool:
    """Whether all passed."""
    show, passed = partial(print, file=sys.stdout, flush=True), True
    try:
        with redirect_stdout(StringIO()):
            for name, result in checks:
                passed &= bool(result)
                show(f'{title}: {name}:', result if isinstance(result, str) else VERDICTS[result])
    except Exception:
        show(f'{title}: FAILED\n{traceback.format_exc()}')
        return False
    return passed


def main() -> None:
    on_gpu, start = DEVICE == 'cuda', time.monotonic()
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('--size', type=int, default=None if on_gpu else 128, help='image size')
    parser.add_argument('--repeats', type=int, default=20 if on_gpu else 2, help='for each timing')
    parts = ('ops', *(case.key for case in CASES), 'timings')
    parser.add_argument('--only', nargs='+', choices=parts, default=parts)
    args = parser.parse_args()
    print(f'{torch.cuda.get_device_name() if on_gpu else "CPU"}, torch {torch.__version__}')
    passed = [report('Ops', check_ops())] if 'ops' in args.only else []
    with TemporaryDirectory() as temporary:
        os.environ['INCFEW_CACHE'] = temporary
        for number, case in enumerate(CASES):
            if case.key not in args.only:
                continue
            folder = Path(temporary, str(number))
            passed.append(report(case.name, check_training(case, folder, args.size or case.size)))
            passed.append(report(case.name, check_against_cpu(folder / 'step')))
            passed.append(report(case.name, check_branch(folder)))
        if 'timings' in args.only:
            labels = shapes_for(Path(temporary), args.repeats)
            passed += [report('Time', timings(part, labels, args.repeats)) for part in PARTS]
    print(f'{"All passed" if all(passed) else "Some FAILED"}, in {time.monotonic() - start:.0f} s.')
    sys.exit(not all(passed))


if __name__ == '__main__':
    main()
