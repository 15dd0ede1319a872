"""Each recipe turns a step into a config, and says why it chose what it did."""

import math
from dataclasses import dataclass

from mmengine.config import Config

from ...core import InputError
from ...core.config_tree import Node, nodes_of_type, type_name
from ...core.shots import too_few_boxes
from ...engine.resolve_schedule import choose_by_shots
from ...upstream.config_inheritance import CONFIG_FOLDERS
from .step import FEW_SHOTS, Step

EPOCHS = 10
FEWEST_ITERATIONS, MOST_ITERATIONS = 300, 20_000
# Adam's rate falls as the network grows: 2e-3 at 4 million weights, 1.3e-4 on Darknet-53.
RATE_TIMES_WEIGHTS = 8000
HIGHEST_RATE = 2e-3
LARGE_INPUT = 700  # From this long side on, a batch is 4 images and not 8.
SAVES = 10

# The shipped configs of each paper: for small inputs, and from this long side on, for large ones.
BORDER_DISTANCE = (
    'incremental/small/yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py',
    (416, 'incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py'),
)
FSOIC = ('few_shot/small/fsoic_r18_600_voc-small.py', (800, 'few_shot/fsoic_r101_voc.py'))
PAPER_EPOCHS, PAPER_FROZEN_EPOCHS = 70, 30


@dataclass
class Plan:
    recipe: str
    config: Config
    reasons: list[str]


def plan_step(step: Step, recipe: str) -> Plan:
    if recipe == 'paper':
        return _paper(step)
    if recipe == 'frozen':
        return _new_rows(step, 'It was asked for')
    if step.few_shot and not step.old_data:
        return _new_rows(step, f'No new class has more than {step.boxes_per_class} boxes')
    return _fine_tune(step)


def _short_schedule(step: Step, rate: float) -> tuple[Config, str]:
    batch = 4 if step.input_size >= LARGE_INPUT else 8
    images = step.new_images + step.old_images
    iterations = min(max(math.ceil(EPOCHS * images / batch), FEWEST_ITERATIONS), MOST_ITERATIONS)
    cfg = step.config(step.pseudo_labelled(), batch, by_epoch=False)
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=iterations)
    cfg.default_hooks.checkpoint.interval = iterations // SAVES
    cfg.optim_wrapper = dict(
        type='AmpOptimWrapper', optimizer=dict(type='Adam', lr=rate), clip_grad=dict(max_norm=35)
    )
    cfg.param_scheduler = [
        dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=iterations // 10),
        dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False),
    ]
    reason = (
        f'{iterations} iterations: {EPOCHS} passes over {images} images, kept between '
        f'{FEWEST_ITERATIONS} and {MOST_ITERATIONS}. '
        f'Batch {batch}, for an input of {step.input_size} pixels.'
    )
    return cfg, reason


def _new_rows(step: Step, why: str) -> Plan:
    cfg, schedule = _short_schedule(step, HIGHEST_RATE)
    cfg.custom_hooks = [
        dict(type='FreezeScheduleHook', by_epoch=False, stages=[dict(train=step.predictors)]),
        dict(
            type='FreezeOldRowsHook',
            classes=list(step.classes),
            old_classes=list(step.base.classes),
        ),
    ]
    reason = f"{why}: only the new classes' output rows train, and every old weight stays as it is."
    return Plan('frozen', cfg, [reason, schedule])


def _fine_tune(step: Step) -> Plan:
    weights = sum(parameter.numel() for parameter in step.network.parameters())
    rate = float(f'{min(RATE_TIMES_WEIGHTS / weights, HIGHEST_RATE):.1e}')
    cfg, schedule = _short_schedule(step, rate)
    # New rows start from nothing, while the backbone has little to learn.
    multipliers = {
        'backbone': 0.25,
        **dict.fromkeys(step.predictors, round(HIGHEST_RATE / rate, 1)),
    }
    custom_keys = {name: dict(lr_mult=factor) for name, factor in multipliers.items()}
    cfg.optim_wrapper.paramwise_cfg = dict(custom_keys=custom_keys)
    stages = [dict(train=step.predictors), dict(begin=cfg.train_cfg.max_iters // 10)]
    cfg.custom_hooks = [dict(type='FreezeScheduleHook', by_epoch=False, stages=stages)]
    enough = 'old data' if step.few_shot else f'up to {step.boxes_per_class} boxes a class'
    reasons = [
        f'With {enough}, the whole network trains. The old model labels the old classes.',
        schedule,
        f'Adam at {rate:g}, for {weights / 1e6:.1f} million weights.',
    ]
    return Plan('auto', cfg, reasons)


def _paper(step: Step) -> Plan:
    family = type_name(step.base.model)
    if family == 'YOLOV3' and not step.few_shot:
        return _border_distance(step)
    if 'FasterRCNN' in family and step.few_shot and step.old_data:
        return _fsoic(step)
    raise InputError(
        f'Neither paper covers a {family} with up to {step.boxes_per_class} boxes a class'
        f'{"" if step.old_data else " and no old data"}. One is for YOLOv3 with more than '
        f'{FEW_SHOTS}; the other for Faster R-CNN with at most that many, and --old-data. '
        'Use --recipe auto.'
    )


def _shipped(step: Step, configs: tuple[str, tuple[int, str]]) -> tuple[Config, str]:
    small, (threshold, large) = configs
    name = large if step.input_size >= threshold else small
    reason = f'The settings are those of {name}, for an input of {step.input_size} pixels.'
    return Config.fromfile(CONFIG_FOLDERS['mmdet_incfew'] / name), reason


def _take_training(cfg: Config, shipped: Config) -> None:
    for key in ('train_cfg', 'optim_wrapper', 'param_scheduler', 'custom_hooks'):
        cfg[key] = shipped[key]
    cfg.optim_wrapper.type = 'AmpOptimWrapper'


def _border_distance(step: Step) -> Plan:
    shipped, source = _shipped(step, BORDER_DISTANCE)
    cfg = step.config(step.pseudo_labelled(), shipped.train_dataloader.batch_size, by_epoch=True)
    _take_training(cfg, shipped)
    base_epochs = step.base.schedule.get('max_epochs', 2 * shipped.train_cfg.max_epochs)
    epochs = cfg.train_cfg.max_epochs = min(max(base_epochs // 2, 2), PAPER_EPOCHS)
    first, second = nodes_of_type(cfg.custom_hooks, 'FreezeScheduleHook')[0]['stages']
    second['begin'] = round(epochs * PAPER_FROZEN_EPOCHS / PAPER_EPOCHS)
    cfg.default_hooks.checkpoint.interval = 1
    cfg.model.bbox_head.type = 'CIoUYOLOV3Head'
    reasons = [
        'YOLOv3 with full data: pseudo labels selected by CIoU, attention and the CIoU loss.',
        f'{second["begin"]} + {epochs - second["begin"]} epochs: '
        f"half the base's, up to {PAPER_EPOCHS}.",
        source,
    ]
    if not _add_cbam(cfg.model.backbone):
        first['train'] = step.predictors
        reasons.append(f'No attention: it has no place in this {type_name(cfg.model.backbone)}.')
    return Plan('paper', cfg, reasons)


def _add_cbam(backbone: Node) -> bool:
    name = type_name(backbone)
    if name == 'Darknet':
        backbone['type'] = 'CBAMDarknet'
    elif name == 'MobileNetV2' and (frozen := backbone.get('frozen_stages', -1)) < 6:
        backbone.update(type='CBAMMobileNetV2', cbam_stages=tuple(range(max(frozen + 1, 2), 7)))
    elif name == 'ResNet' and backbone['depth'] >= 50 and not backbone.get('plugins'):
        backbone['plugins'] = [dict(cfg=dict(type='CBAM'), position='after_conv3')]
    return 'CBAM' in repr(backbone)


def _fsoic(step: Step) -> Plan:
    assert step.old_data
    shots = step.boxes_per_class
    old_counts = {name: step.old_data.counts[name] for name in step.base.classes}
    too_few_boxes(old_counts, shots, f' of each old class in {step.old_data.path}')
    shipped, source = _shipped(step, FSOIC)
    choose_by_shots(shipped, shots)
    old = step.draw(step.reader(step.old_data, step.train_pipeline()), step.base.classes, shots)
    dataset = dict(type='ConcatDataset', datasets=[step.new_boxes(), old])
    cfg = step.config(dataset, shipped.train_dataloader.batch_size, by_epoch=False)
    _take_training(cfg, shipped)
    cfg.update({key: shipped[key] for key in ('schedule_batch_size', 'cached_views')})
    cfg.default_hooks.checkpoint.interval = cfg.train_cfg.max_iters // SAVES
    cfg.custom_hooks.append(dict(type='TemplateHook', max_boxes=shots))

    model = cfg.model
    if type_name(model.roi_head) != 'TemplateCalibrationRoIHead':  # Else an earlier step did this.
        for proposals in (model.train_cfg.rpn_proposal, model.test_cfg.rpn):
            proposals.update(nms_pre=2 * proposals.nms_pre, max_per_img=2 * proposals.max_per_img)
    model.type, model.roi_head.type = 'FewShotFasterRCNN', 'TemplateCalibrationRoIHead'
    model.train_cfg.rcnn.assigner = shipped.model.train_cfg.rcnn.assigner
    model.rpn_head.loss_bbox = shipped.model.rpn_head.loss_bbox
    for key in ('cls_predictor_cfg', 'loss_bbox'):
        model.roi_head.bbox_head[key] = shipped.model.roi_head.bbox_head[key]
    if type_name(model.get('neck') or {}) == 'FPN':
        model.neck.type = 'AttentionFPN'
    reason = f'Faster R-CNN with few shots: FSOIC, with {shots} shots of each old class too.'
    return Plan('paper', cfg, [reason, source])
