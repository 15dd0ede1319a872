from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from mmdet.models import BaseDetector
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
        # One image at a time, so that no feature depends on another image's size.
        batch = detector.data_preprocessor(pseudo_collate([pipeline(image_record(record))]), False)
        boxes = torch.tensor([box['bbox'] for box in record['instances']], device=device).float()
        boxes = scale_boxes(boxes, batch['data_samples'][0].get('scale_factor', (1.0, 1.0)))
        maps = detector.extract_feat(batch['inputs'])
        features.append(box_features(detector.roi_head, maps, [boxes]))
        labels += [box['bbox_label'] for box in record['instances']]
    return torch.cat(features), torch.tensor(labels, dtype=torch.long, device=device)
