"""The `paper` recipe: a shipped config's method, on the user's model and data."""

from mmengine.config import Config

from ...core import InputError
from ...core.config_tree import Node, nodes_of_type, type_name
from ...core.shots import too_few_boxes
from ...engine.resolve_schedule import choose_by_shots
from ...upstream.config_inheritance import CONFIG_FOLDERS
from .step import FEW_SHOTS, SAVES, Plan, Step

# The shipped configs of each paper: for small inputs, and from this long side on, for large ones.
BORDER_DISTANCE = (
    'incremental/small/yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py',
    (416, 'incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py'),
)
FSOIC = ('few_shot/small/fsoic_r18_600_voc-small.py', (800, 'few_shot/fsoic_r101_voc.py'))
PAPER_EPOCHS, PAPER_FROZEN_EPOCHS = 70, 30


def plan_paper(step: Step) -> Plan:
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
    dataset = dict(type='PseudoLabelDataset', dataset=step.with_old_images(step.train_pipeline()))
    cfg = step.config(dataset, shipped.train_dataloader.batch_size, by_epoch=True)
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
    counts = step.old_data.counts
    old_counts = {name: counts[name] for name in step.base.classes}
    too_few_boxes(old_counts, shots, f' of each old class in {step.old_data.path}')
    shipped, source = _shipped(step, FSOIC)
    choose_by_shots(shipped, shots)
    old = step.draw(step.reader(step.old_data, step.train_pipeline()), step.base.classes, shots)
    dataset = dict(type='ConcatDataset', datasets=[step.new_boxes(step.train_pipeline()), old])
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
    model.roi_head.caution = shipped.model.roi_head.caution
    model.train_cfg.rcnn.assigner = shipped.model.train_cfg.rcnn.assigner
    model.rpn_head.loss_bbox = shipped.model.rpn_head.loss_bbox
    for key in ('cls_predictor_cfg', 'loss_bbox'):
        model.roi_head.bbox_head[key] = shipped.model.roi_head.bbox_head[key]
    if type_name(model.get('neck') or {}) == 'FPN':
        model.neck.type = 'AttentionFPN'
    reason = f'Faster R-CNN with few shots: FSOIC, with {shots} shots of each old class too.'
    return Plan('paper', cfg, [reason, source])
