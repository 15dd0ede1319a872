"""How a stock model learns from a teacher's boxes."""

import copy

from mmengine.config import Config

from ...core import ClassList
from ...core.config_tree import Node, type_name, walk
from ...report.outcomes import CONFIDENT
from ..survey import DataSet
from .step import SAVES, Plan, Step

BATCH = 8
UNSURE = 0.1  # From here to `CONFIDENT`, a teacher's box is neither an object nor background.
IGNORED_SHARE = 0.5  # Of an anchor or region, in such a box.
RATE_BY_WEIGHTS, HIGHEST_RATE = 5000, 2e-3  # Smaller networks take higher rates.
BACKBONE_RATE, PREDICTOR_RATE = 0.25, 3  # In multiples of the rate.
FROZEN_SHARE = 0.1
FEWEST_EPOCHS, USUAL_EPOCHS, MOST_EPOCHS, FEWEST_ITERATIONS = 4, 6, 12, 500


def labelling(step: Step, teacher: Node, images: DataSet, pipeline: list[Node]) -> Node:
    """`teacher` holds `old_model` and `old_config`. A set's own labels win for its classes."""
    return dict(
        type='PseudoLabelDataset',
        **teacher,
        score_thr=CONFIDENT,
        ignore_thr=UNSURE,
        labelled=list(ClassList(images.counts)),
        dataset=step.reader(images, copy.deepcopy(pipeline)),
    )


def plan_student(step: Step, teacher: Node, sets: list[DataSet]) -> Plan:
    pipeline = step.train_pipeline()
    pipeline.insert(2, dict(type='MinIoURandomCrop', min_ious=(0.5, 0.7, 0.9), min_crop_size=0.6))
    parts = [labelling(step, teacher, each, pipeline) for each in sets]
    dataset = dict(type='ConcatDataset', datasets=parts) if parts[1:] else parts[0]
    cfg = step.config(dataset, BATCH, by_epoch=False)
    epochs = step.base.schedule.get('max_epochs', 2 * USUAL_EPOCHS) // 2
    epochs = min(max(epochs, FEWEST_EPOCHS), MOST_EPOCHS)
    images = sum(len(each.records) for each in sets)
    iterations = max(epochs * images // BATCH, FEWEST_ITERATIONS)
    frozen = round(FROZEN_SHARE * iterations)
    rate = min(RATE_BY_WEIGHTS / sum(w.numel() for w in step.network.parameters()), HIGHEST_RATE)
    rates = {name: dict(lr_mult=PREDICTOR_RATE) for name in step.predictors}
    cfg.optim_wrapper = dict(
        type='AmpOptimWrapper',
        optimizer=dict(type='AdamW', lr=float(f'{rate:.2g}'), weight_decay=0.05),
        paramwise_cfg=dict(
            bias_decay_mult=0,
            norm_decay_mult=0,
            custom_keys=dict(rates, backbone=dict(lr_mult=BACKBONE_RATE)),
        ),
        clip_grad=dict(max_norm=35),
    )
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=iterations)
    cfg.param_scheduler = [dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False)]
    stages = [dict(train=step.predictors), dict(begin=frozen)]
    cfg.custom_hooks = [dict(type='FreezeScheduleHook', by_epoch=False, stages=stages)]
    cfg.default_hooks.checkpoint.interval = iterations // SAVES
    _heed_ignored_boxes(cfg)
    reasons = [
        f'The teacher labels the images, from a score of {CONFIDENT}. Weaker boxes down to '
        f'{UNSURE} count neither way.',
        f'{iterations} iterations of batch {BATCH}, of which the first {frozen} train only the '
        'last layers. --max-minutes shortens this.',
    ]
    return Plan('distil', cfg, reasons)


def _heed_ignored_boxes(cfg: Config) -> None:
    if type_name(head := cfg.model.get('bbox_head') or {}) == 'YOLOV3Head':
        head.update(type='CIoUYOLOV3Head', ignore_iof_thr=IGNORED_SHARE)
    for node in walk(cfg.model.get('train_cfg')):
        if type_name(node) in ('MaxIoUAssigner', 'ATSSAssigner'):
            node['ignore_iof_thr'] = IGNORED_SHARE
