"""VOC AP of detections that are already at hand, outside a test loop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core import ClassList
from ..inference import Detections
from .old_new_metric import Boxes, ImageResult
from .voc_metric import voc_curves

Curve = dict[str, Any]


def score_detections(
    records: Sequence[Mapping[str, Any]],
    detections: Iterable[Detections],
    classes: ClassList,
    iou_thr: float = 0.5,
) -> dict[str, Curve]:
    """11-point `ap`, `recall` and `precision`, for each class that has a true box.

    Records and detections both label by `classes`.
    """
    results = image_results(records, detections)
    curves = voc_curves(results, len(classes), iou_thr, eval_mode='11points')
    return {name: curve for name, curve in zip(classes, curves, strict=True) if curve['num_gts']}


def image_results(
    records: Sequence[Mapping[str, Any]], detections: Iterable[Detections]
) -> list[ImageResult]:
    return [
        ImageResult(
            _boxes(record, ignored=0),
            _boxes(record, ignored=1),
            Boxes(found.boxes.numpy(), found.labels.numpy()),
            found.scores.numpy(),
            proposed=None,
        )
        for record, found in zip(records, detections, strict=True)
    ]


def _boxes(record: Mapping[str, Any], ignored: int) -> Boxes:
    boxes = [box for box in record['instances'] if box['ignore_flag'] == ignored]
    corners = np.array([box['bbox'] for box in boxes], np.float32).reshape(-1, 4)
    return Boxes(corners, np.array([box['bbox_label'] for box in boxes], np.int64))
