from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import scale_boxes
from mmengine.dataset import pseudo_collate
from torch import Tensor

from ..models.roi_heads.features import box_features
from .predictor import image_record


@torch.no_grad()
def labelled_features(
    detector: BaseDetector, pipeline: Callable[..., Any], records: Iterable[Mapping[str, Any]]
) -> tuple[Tensor, Tensor]:
    """The RoI head's (N, D) features for the records' boxes, and their (N,) labels.

    Args:
        detector: A two-stage detector in evaluation mode.
        pipeline: A test pipeline, which loads no annotations.
    """
    device = detector.data_preprocessor.device
    features = [torch.zeros(0, detector.roi_head.bbox_head.fc_cls.in_features, device=device)]
    labels = []
    for record in records:
        maps, sample = _maps_of(detector, pipeline, record)
        boxes = torch.tensor([box['bbox'] for box in record['instances']], device=device).float()
        boxes = scale_boxes(boxes, sample.get('scale_factor', (1.0, 1.0)))
        features.append(box_features(detector.roi_head, maps, [boxes]))
        labels += [box['bbox_label'] for box in record['instances']]
    return torch.cat(features), torch.tensor(labels, dtype=torch.long, device=device)


@torch.no_grad()
def proposed_scores(
    detector: BaseDetector, pipeline: Callable[..., Any], records: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each image with proposals: their (N, C) own scores, and cosines with the templates."""
    head = detector.roi_head
    for record in records:
        maps, sample = _maps_of(detector, pipeline, record)
        proposals = detector.rpn_head.predict(maps, [sample], rescale=False)
        if len(proposals[0]):
            (found,), features = head.candidates(maps, [sample.metainfo], proposals)
            yield found.scores[:, :-1].float(), head.templates.cosines(features)


def _maps_of(
    detector: BaseDetector, pipeline: Callable[..., Any], record: Mapping[str, Any]
) -> tuple[tuple[Tensor, ...], DetDataSample]:
    """One image at a time, so that no feature depends on another image's size."""
    batch = detector.data_preprocessor(pseudo_collate([pipeline(image_record(record))]), False)
    return detector.extract_feat(batch['inputs']), batch['data_samples'][0]
