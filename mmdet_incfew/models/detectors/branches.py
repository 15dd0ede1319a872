"""A branch is a whole mmdet detector without a backbone: it takes the backbone's maps."""

import copy
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from torch import Tensor, nn

from ...core.config_tree import Node, final_test_cfg, set_class_count, type_name, walk
from ...core.recording import recording
from ..dense_heads.yolo_distillation import yolo_distillation

# A branch only proposes, so it keeps weak boxes that the templates may yet confirm.
WEAKEST_CANDIDATE, MOST_CANDIDATES, CANDIDATE_NMS_IOU = 0.0005, 200, 0.6


def can_share_branch(detector: Node) -> bool:
    """Whether a branch of this detector can learn more classes without forgetting its own."""
    return type_name(detector.get('bbox_head') or {}).endswith('YOLOV3Head')


def build_branch(detector: Node, num_classes: int) -> BaseDetector:
    cfg = copy.deepcopy(ConfigDict(detector))
    cfg.update(backbone=dict(type=nn.Identity), data_preprocessor=None)
    set_class_count(cfg, num_classes)
    for node in walk(cfg):
        if type_name(node) == 'YOLOV3Head':
            node['type'] = 'CIoUYOLOV3Head'
        elif type_name(node) == 'TemplateCalibrationRoIHead':  # The verifier does its work.
            node['type'] = 'StandardRoIHead'
            for argument in ('alpha', 'score_floor', 'caution'):
                node.pop(argument, None)
    keep_weak_boxes(final_test_cfg(cfg), WEAKEST_CANDIDATE)
    return MODELS.build(cfg)


def keep_weak_boxes(test_cfg: Node, weakest: float) -> None:
    for key in test_cfg.keys() & {'score_thr', 'conf_thr'}:
        test_cfg[key] = weakest
    test_cfg['max_per_img'] = max(test_cfg.get('max_per_img', 0), MOST_CANDIDATES)
    test_cfg['nms'] = dict(type='nms', iou_threshold=CANDIDATE_NMS_IOU)


def branch_losses(
    branch: BaseDetector,
    teacher: BaseDetector | None,
    maps: tuple[Tensor, ...],
    samples: list[DetDataSample],
    first_label: int,
) -> dict[str, Any]:
    """Boxes of classes before `first_label` teach the branch what its own classes are not."""
    samples = [_from_label(sample, first_label) for sample in samples]
    if teacher is None:
        return branch.loss(maps, samples)
    with recording(branch.bbox_head) as calls:
        losses = branch.loss(maps, samples)
    with torch.no_grad():
        (taught,) = teacher.bbox_head(teacher.extract_feat(maps))
    anchors = branch.bbox_head.num_base_priors
    return {**losses, 'loss_distillation': yolo_distillation(calls[0].output[0], taught, anchors)}


def _from_label(sample: DetDataSample, first_label: int) -> DetDataSample:
    own = DetDataSample(metainfo=sample.metainfo)
    for field in ('gt_instances', 'ignored_instances'):
        instances = sample.get(field)
        if instances is not None:
            if 'labels' in instances:
                instances = instances[instances.labels >= first_label]
                instances.labels = instances.labels - first_label
            setattr(own, field, instances)
    return own
