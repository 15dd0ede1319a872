"""What the base takes for objects, of whatever class. No weight is added for it."""

import copy
from typing import Any, NamedTuple

import torch
from mmdet.models.dense_heads import RPNHead, YOLOV3Head
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..checkpoint.class_layouts import class_layouts
from ..core.config_tree import Node
from .base import BaseRun, roi_width
from .settings import ProposalLimits


class Proposals(NamedTuple):
    """One image's P boxes in the input's pixels, or a batch's.

    Attributes:
        scores: The proposer's own.
        foreground, unclaimed: A RoI head's probability of any class, and 1 less that of its best.
        roi_features: (P, R). Without a RoI head R is 0, and the two above are 1.
    """

    boxes: Tensor
    scores: Tensor
    foreground: Tensor
    unclaimed: Tensor
    roi_features: Tensor


def propose(run: BaseRun, limits: ProposalLimits) -> list[Proposals]:
    """An RPN's regions, a known dense head's weakest boxes, or else the base's detections."""
    detector, metas = run.detector, [sample.metainfo for sample in run.samples]
    if isinstance(getattr(detector, 'rpn_head', None), RPNHead):
        outputs = ([level[: len(metas)] for level in each] for each in run.calls['rpn_head'].output)
        regions = detector.rpn_head.predict_by_feat(*outputs, batch_img_metas=metas)
        if roi_width(detector) and any(map(len, regions)):
            found = _judged(run, regions)
        else:
            found = [_plain(run, each.bboxes, each.scores) for each in regions]
    elif class_layouts(getattr(detector, 'bbox_head', detector)):
        found = [_plain(run, each.bboxes, each.scores) for each in _weakest(run, metas, limits)]
    else:
        scales = zip(run.found, run.input_sides / run.output_sides, strict=True)
        found = [_plain(run, each.bboxes * scale, each.scores) for each, scale in scales]
    return [Proposals(*(column[: limits.most] for column in each)) for each in found]


def padded_proposals(run: BaseRun, limits: ProposalLimits) -> Proposals:
    """A batch's, in shares of each image's sides. Padding scores -1."""
    columns = zip(*propose(run, limits), strict=True)
    boxes, *others = (
        pad_sequence(list(column), batch_first=True, padding_value=-1).float() for column in columns
    )
    return Proposals((boxes / run.input_sides[:, None]).clamp(0, 1), *others)


def for_proposing(test_cfg: Any, limits: ProposalLimits) -> Any:
    loose = copy.deepcopy(test_cfg)
    keep_weak_boxes(loose, limits.weakest, limits)
    loose.nms.class_agnostic, loose.nms_pre = True, limits.before_nms
    return loose


def keep_weak_boxes(test_cfg: Node, weakest: float, limits: ProposalLimits) -> None:
    for key in test_cfg.keys() & {'score_thr', 'conf_thr'}:
        test_cfg[key] = weakest
    test_cfg['max_per_img'] = max(test_cfg.get('max_per_img', 0), limits.after_nms)
    test_cfg['nms'] = dict(type='nms', iou_threshold=limits.nms_iou)


def _plain(run: BaseRun, boxes: Tensor, scores: Tensor) -> Proposals:
    ones, features = torch.ones_like(scores), boxes.new_zeros(len(boxes), roi_width(run.detector))
    return Proposals(boxes, scores, ones, ones, features)


def judged(
    head: Any, boxes: Tensor, scores: Tensor, logits: Tensor, deltas: Tensor, features: Tensor
) -> Proposals:
    """Each region moves as the RoI head would move it, on average over its classes."""
    boxes = head.bbox_coder.decode(boxes, deltas.unflatten(1, (-1, 4)).mean(dim=1))
    shares = logits.softmax(dim=1)
    return Proposals(boxes, scores, 1 - shares[:, -1], 1 - shares[:, :-1].amax(dim=1), features)


def _judged(run: BaseRun, regions: list[InstanceData]) -> list[Proposals]:
    boxes, scores = (torch.cat([each[key] for each in regions]) for key in ('bboxes', 'scores'))
    logits, deltas = run.calls['roi_head.bbox_head'].output
    features = run.calls['roi_head.bbox_head.fc_cls'].input
    columns = judged(run.detector.roi_head.bbox_head, boxes, scores, logits, deltas, features)
    counts = list(map(len, regions))
    return [Proposals(*image) for image in zip(*(c.split(counts) for c in columns), strict=True)]


def _weakest(run: BaseRun, metas: list[Node], limits: ProposalLimits) -> list[InstanceData]:
    head: Any = run.detector.bbox_head
    outputs = run.calls['bbox_head'].output
    loose = for_proposing(head.test_cfg, limits)
    if isinstance(head, YOLOV3Head):
        (levels,) = head(run.levels)  # Again, since its `predict` writes over what it read.
        outputs = ([_objectness_as_class(level, head.num_attrib) for level in levels],)
    elif getattr(head, 'use_sigmoid_cls', True):
        outputs = ([_only_best(level, loose.nms_pre) for level in outputs[0]], *outputs[1:])
    return head.predict_by_feat(*outputs, batch_img_metas=metas, cfg=loose)


def _only_best(logits: Tensor, count: int) -> Tensor:
    """mmdet keeps just these of an image, but would first sort the millions of others."""
    flat = logits.flatten(1)
    lowest = flat.topk(min(count, flat.size(1))).values[:, -1]
    return logits.masked_fill(logits < lowest.view(-1, 1, 1, 1), -torch.inf)


def _objectness_as_class(level: Tensor, attributes: int) -> Tensor:
    """YOLOv3 picks its best boxes by the class score alone, so the first class gets this one."""
    anchors = level.unflatten(1, (-1, attributes)).clone()
    anchors[:, :, 5] = anchors[:, :, 4]
    anchors[:, :, 4], anchors[:, :, 6:] = torch.inf, -torch.inf
    return anchors.flatten(1, 2)
