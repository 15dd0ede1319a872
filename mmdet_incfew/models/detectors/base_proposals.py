"""What a trained detector takes for objects, of whatever class. No weight is added for it."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models import BaseDetector
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from ...core.recording import recording
from ..roi_heads.features import box_features
from .branches import keep_weak_boxes

MOST_PROPOSALS = 300
FOREGROUND_POWER, UNCLAIMED_POWER = 0.5, 0.7
# A one-stage head has learnt that unknown objects are background, so its scores say little.
WEAKEST_DENSE_SCORE, DENSE_SCORE_POWER, DENSE_SCORE_SCALE = 1e-5, 0.2, 0.3


class Proposals(NamedTuple):
    """(P, 4) boxes in the input's pixels, (P,) scores, and their (P, R) RoI features."""

    boxes: Tensor
    scores: Tensor
    roi_features: Tensor


def roi_width(detector: BaseDetector) -> int:
    return detector.roi_head.bbox_head.fc_cls.in_features if _has_rois(detector) else 0


def roi_features(detector: BaseDetector, levels: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """(N, R) features of one image's boxes, from the neck's maps."""
    if _has_rois(detector) and len(boxes):
        return box_features(detector.roi_head, levels, [boxes])
    return boxes.new_zeros(len(boxes), roi_width(detector))


def detect_and_propose(
    detector: BaseDetector, levels: Sequence[Tensor], samples: list[DetDataSample], rescale: bool
) -> tuple[list[InstanceData], list[Proposals]]:
    """For each image, what `detector.predict` finds on the neck's maps, and the proposals."""
    return (_two_stage if _has_rois(detector) else _one_stage)(detector, levels, samples, rescale)


def _has_rois(detector: BaseDetector) -> bool:
    return hasattr(detector, 'roi_head')


def _two_stage(
    detector: Any, levels: Sequence[Tensor], samples: list[DetDataSample], rescale: bool
) -> tuple[list[InstanceData], list[Proposals]]:
    head = detector.roi_head.bbox_head
    regions = detector.rpn_head.predict(levels, samples, rescale=False)
    with recording(head) as verdicts, recording(head.fc_cls) as classified:
        found = detector.roi_head.predict(levels, regions, samples, rescale=rescale)
    if not verdicts:  # No image had a region.
        empty = regions[0]
        none = Proposals(empty.bboxes, empty.scores, roi_features(detector, levels, empty.bboxes))
        return found, [none] * len(samples)
    logits, deltas = verdicts[0].output
    boxes = head.bbox_coder.decode(
        torch.cat([each.bboxes for each in regions]), deltas.unflatten(1, (-1, 4)).mean(dim=1)
    )
    shares = logits.softmax(dim=1)
    # Best is a region that is no background, and yet no sure object of an old class.
    foreground = (1 - shares[:, -1]).clamp(min=1e-5)
    unclaimed = (1 - shares[:, :-1].amax(dim=1)).clamp(min=0.02)
    objectness = torch.cat([each.scores for each in regions])
    scores = objectness * foreground**FOREGROUND_POWER * unclaimed**UNCLAIMED_POWER
    counts = list(map(len, regions))
    columns = (column.split(counts) for column in (boxes, scores, classified[0].input))
    return found, [
        Proposals(*(column[:MOST_PROPOSALS] for column in image))
        for image in zip(*columns, strict=True)
    ]


def _one_stage(
    detector: Any, levels: Sequence[Tensor], samples: list[DetDataSample], rescale: bool
) -> tuple[list[InstanceData], list[Proposals]]:
    head, metas = detector.bbox_head, [sample.metainfo for sample in samples]
    outputs = head(levels)
    loose = copy.deepcopy(head.test_cfg)
    keep_weak_boxes(loose, WEAKEST_DENSE_SCORE)
    loose.nms.class_agnostic = True
    loose.nms_pre = 2 * MOST_PROPOSALS
    copies = outputs
    if isinstance(head, YOLOV3Head):
        copies = ([_objectness_as_class(level, head.num_attrib) for level in outputs[0]],)
    elif getattr(head, 'use_sigmoid_cls', True):
        copies = ([_only_best(level, loose.nms_pre) for level in outputs[0]], *outputs[1:])
    weak = head.predict_by_feat(*copies, batch_img_metas=metas, cfg=loose)
    return head.predict_by_feat(*outputs, batch_img_metas=metas, rescale=rescale), [
        Proposals(
            each.bboxes,
            DENSE_SCORE_SCALE * each.scores**DENSE_SCORE_POWER,
            roi_features(detector, levels, each.bboxes),
        )
        for each in weak
    ]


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
