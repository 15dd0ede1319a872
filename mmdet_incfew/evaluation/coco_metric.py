from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .old_new_metric import Boxes, ByClass, ImageResult, OldNewMetric

# Positions among the ten IoU thresholds, 0.5 to 0.95.
THRESHOLDS = {'AP': slice(None), 'AP50': slice(0, 1), 'AP75': slice(5, 6)}


@METRICS.register_module()
class OldNewCocoMetric(OldNewMetric):
    """COCO's box AP, AP50 and AP75, by pycocotools.

    True boxes come from the dataset, not from a JSON file, so any format can be scored and no
    category or annotation id can be misread. Ignored boxes count as crowds.
    """

    default_prefix = 'coco'

    @property
    def protocol(self) -> str:
        return 'COCO box AP, IoU 0.5 to 0.95, up to 100 detections an image'

    def figures(self, results: list[ImageResult], num_classes: int) -> dict[str, ByClass]:
        return coco_figures(results, num_classes)


def coco_figures(results: list[ImageResult], num_classes: int) -> dict[str, ByClass]:
    truths: list[dict[str, Any]] = []
    detections = []
    for image_id, image in enumerate(results):
        truths += _annotations(image_id, image.true, iscrowd=0)
        truths += _annotations(image_id, image.ignored, iscrowd=1)
        scored = zip(_annotations(image_id, image.found), image.scores.tolist(), strict=True)
        detections += [dict(box, score=score) for box, score in scored]
    with redirect_stdout(StringIO()):
        evaluation = COCOeval(
            _index(truths, len(results), num_classes),
            _index(detections, len(results), num_classes),
            'bbox',
        )
        # One size range and one limit: a quarter of the default work.
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval['precision'][..., 0, 0]  # (thresholds, recalls, classes)
    return {
        name: [ap if ap >= 0 else None for ap in precision[rows].mean(axis=(0, 1)).tolist()]
        for name, rows in THRESHOLDS.items()
    }


def _annotations(image_id: int, boxes: Boxes, **fields: int) -> Iterator[dict[str, Any]]:
    corners = boxes.corners.astype(np.float64).tolist()
    for (x1, y1, x2, y2), label in zip(corners, boxes.labels.tolist(), strict=True):
        bbox = [x1, y1, x2 - x1, y2 - y1]
        yield dict(
            image_id=image_id, category_id=label, bbox=bbox, area=bbox[2] * bbox[3], **fields
        )


def _index(annotations: list[dict[str, Any]], num_images: int, num_classes: int) -> COCO:
    coco = COCO()
    coco.dataset = dict(
        images=[dict(id=i) for i in range(num_images)],
        categories=[dict(id=i) for i in range(num_classes)],
        # pycocotools takes id 0 for "unmatched".
        annotations=[dict(box, id=i) for i, box in enumerate(annotations, start=1)],
    )
    coco.createIndex()
    return coco
