"""What mmdet's heads do after their last layer, for one image and without branching on values.

Boxes that are not to be shown stay, with a `HIDDEN` score. `checking` holds this against mmdet.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models.dense_heads import YOLOV3Head, YOLOXHead
from torch import Tensor

from ..branch.boxes import sides
from ..branch.proposals import Proposals, for_proposing, judged
from ..branch.settings import ProposalLimits
from ..checkpoint.class_layouts import stock_name
from ..core import InputError
from ..core.config_tree import Node
from ..core.detections import HIDDEN, Detections
from ..core.recording import recording
from ..core.suppression import best_rows, survivors
from ..models.roi_heads import TemplateCalibrationRoIHead

DENSE_HEADS = (
    *('YOLOV3Head', 'YOLOXHead', 'RetinaHead', 'RetinaSepBNHead', 'FCOSHead', 'ATSSHead'),
    *('RTMDetHead', 'RTMDetSepBNHead'),
)
BOX_HEADS = ('ConvFCBBoxHead', 'Shared2FCBBoxHead', 'Shared4Conv1FCBBoxHead')
MOST_BOXES = 1000  # For a head that states no limit.


def _is_plain_faster_rcnn(base: Any) -> bool:
    if stock_name(base) != 'FasterRCNN' or stock_name(rois := base.roi_head) != 'StandardRoIHead':
        return False
    parts = (base.rpn_head, rois.bbox_roi_extractor, rois.bbox_roi_extractor.roi_layers[0])
    return (
        list(map(stock_name, parts)) == ['RPNHead', 'SingleRoIExtractor', 'RoIAlign']
        and stock_name(rois.bbox_head) in BOX_HEADS
        and not (rois.with_mask or rois.with_shared_head)
    )


def check_base(base: Any) -> None:
    plain = (
        _is_plain_faster_rcnn(base) or stock_name(getattr(base, 'bbox_head', base)) in DENSE_HEADS
    )
    if not plain:
        raise InputError(
            f'it is a {type(base).__name__}, and not a plain YOLOv3, Faster R-CNN, RetinaNet, '
            'FCOS, ATSS, RTMDet or YOLOX'
        )
    nms = (base.roi_head if hasattr(base, 'roi_head') else base.bbox_head).test_cfg.nms
    if nms['type'] != 'nms':
        raise InputError(f'it uses {nms["type"]}')


class Level(NamedTuple):
    """(N, 4) boxes, their (N, C) scores, and (N,) factors of those, such as objectness."""

    boxes: Tensor
    scores: Tensor
    factors: Tensor | None = None


def _rows(level: Tensor, width: int) -> Tensor:
    return level[0].permute(1, 2, 0).reshape(-1, width)


def _clipped(coder: Any, boxes: Tensor, limits: Tensor) -> Tensor:
    return boxes.relu().minimum(limits) if coder.clip_border else boxes


def levels_of(head: Any, outputs: Sequence[Sequence[Tensor]], limits: Tensor) -> Iterator[Level]:
    """`limits` are the (1, 4) width, height, width and height to clip to."""
    shapes, generator = [each.shape[2:] for each in outputs[0]], head.prior_generator
    options = dict(with_stride=True) if isinstance(head, YOLOXHead) else {}
    priors = generator.grid_priors(shapes, device='cpu', **options)
    if isinstance(head, YOLOV3Head):
        rows = [_rows(each, head.num_attrib) for each in outputs[0]]
        boxes = [
            head.bbox_coder.decode(
                anchors, torch.cat([each[:, :2].sigmoid(), each[:, 2:4]], 1), stride
            )
            for anchors, each, stride in zip(priors, rows, head.featmap_strides, strict=True)
        ]
        shares = torch.cat(rows)[:, 4:].sigmoid()
        yield Level(torch.cat(boxes), shares[:, 1:], shares[:, 0])
        return
    for places, logits, deltas, *factors in zip(priors, *outputs, strict=True):
        logits, deltas = _rows(logits, head.cls_out_channels), _rows(deltas, 4)
        scores = logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(dim=1)[:, :-1]
        if isinstance(head, YOLOXHead):
            boxes_here = head._bbox_decode(places, deltas[None])[0]
        else:
            boxes_here = _clipped(head.bbox_coder, head.bbox_coder.decode(places, deltas), limits)
        yield Level(boxes_here, scores, *(_rows(each, 1)[:, 0].sigmoid() for each in factors))


def _candidates(level: Level, cfg: Node) -> Detections:
    """The best pairs of a box and a class."""
    boxes, scores, factors = level
    scores = torch.where(scores > cfg.get('score_thr', 0), scores, HIDDEN)
    if factors is not None and cfg.get('conf_thr', 0) > 0:
        scores = torch.where(factors[:, None] >= cfg['conf_thr'], scores, HIDDEN)
    count = scores.size(1)
    if cfg.get('nms_pre', -1) > 0:
        scores, pairs = best_rows(scores.flatten(), cfg['nms_pre'])
    else:
        scores, pairs = scores.flatten(), torch.arange(scores.numel())
    if factors is not None:
        scores = torch.where(scores > HIDDEN, scores * factors[pairs // count], HIDDEN)
    return Detections(boxes[pairs // count], scores, pairs % count)


def _best_class(level: Level, cfg: Node) -> Detections:
    scores, labels = level.scores.max(dim=1)
    assert level.factors is not None
    scores = scores * level.factors
    return Detections(level.boxes, torch.where(scores >= cfg['score_thr'], scores, HIDDEN), labels)


def _suppressed(found: Detections, cfg: Node, scale: Tensor | float) -> Detections:
    boxes, scores, labels = found.boxes * scale, found.scores, found.labels
    if (smallest := cfg.get('min_bbox_size', -1)) >= 0:
        scores = torch.where((sides(boxes) > smallest).all(dim=1), scores, HIDDEN)
    groups = labels * (not cfg['nms'].get('class_agnostic'))
    count = most if (most := cfg.get('max_per_img', -1)) > 0 else MOST_BOXES
    scores, rows = survivors(Detections(boxes, scores, groups), cfg['nms']['iou_threshold'], count)
    return Detections(boxes[rows], scores, labels[rows])


def dense_boxes(head: Any, levels: Sequence[Level], scale: Tensor) -> Detections:
    choose, cfg = _candidates, head.test_cfg
    if isinstance(head, YOLOXHead):
        choose, cfg = _best_class, dict(score_thr=cfg.score_thr, nms=cfg.nms)
    return _suppressed(Detections.joined(choose(level, cfg) for level in levels), cfg, scale)


def dense_proposals(head: Any, levels: Sequence[Level], limits: ProposalLimits) -> Detections:
    loose = for_proposing(head.test_cfg, limits)
    if isinstance(head, YOLOV3Head):
        levels = [Level(boxes, factors[:, None]) for boxes, _, factors in levels]  # type: ignore[index]
    return _suppressed(Detections.joined(_candidates(each, loose) for each in levels), loose, 1.0)


def two_stage_boxes(
    base: Any, maps: Sequence[Tensor], limits: Tensor, scale: Tensor
) -> tuple[Detections, Proposals]:
    rpn, roi_head, head = base.rpn_head, base.roi_head, base.roi_head.bbox_head
    found = (
        _candidates(level, dict(rpn.test_cfg, score_thr=HIDDEN))
        for level in levels_of(rpn, rpn(maps), limits)
    )
    by_level = (each._replace(labels=each.labels + at) for at, each in enumerate(found))
    regions = _suppressed(Detections.joined(by_level), rpn.test_cfg, 1.0)
    with recording(head.fc_cls) as calls:
        logits, deltas = head(_pooled(roi_head.bbox_roi_extractor, maps, regions.boxes))
    features = calls[0].input
    scores = (
        head.loss_cls.get_activation(logits) if head.custom_cls_channels else logits.softmax(dim=1)
    )
    scores = scores[:, : head.num_classes]
    if isinstance(roi_head, TemplateCalibrationRoIHead) and roi_head.alpha < 1:
        scores = roi_head.calibrate(scores, features)
    boxes = head.bbox_coder.decode(regions.boxes, deltas).unflatten(1, (-1, 4))
    boxes = _clipped(head.bbox_coder, boxes, limits).expand(-1, head.num_classes, -1)
    shown = (scores > roi_head.test_cfg.score_thr) & (regions.scores > HIDDEN)[:, None]
    labels = torch.arange(head.num_classes).expand_as(scores)
    pairs = Detections(
        boxes.flatten(0, 1), torch.where(shown, scores, HIDDEN).flatten(), labels.flatten()
    )
    final = dict(roi_head.test_cfg, min_bbox_size=-1)
    return _suppressed(pairs, final, scale), judged(
        head, regions.boxes, regions.scores, logits, deltas, features
    )


def _pooled(extractor: Any, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
    rois, layers = torch.nn.functional.pad(boxes, (1, 0)), extractor.roi_layers
    places = extractor.map_roi_levels(rois, len(layers))
    pooled = boxes.new_zeros(len(rois), extractor.out_channels, *layers[0].output_size)
    for at, layer in enumerate(layers):
        rows = (places == at).nonzero()[:, 0]
        pooled = pooled.index_put((rows,), layer(maps[at], rois[rows]))
    return pooled
