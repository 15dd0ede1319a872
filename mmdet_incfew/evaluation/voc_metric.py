from typing import Any

import numpy as np
from mmdet.evaluation import eval_map
from mmdet.registry import METRICS

from ..core.errors import check_choice
from .old_new_metric import ByClass, ImageResult, OldNewMetric

EVAL_MODES = {'11points': '11-point', 'area': 'area under the curve'}


@METRICS.register_module()
class OldNewVOCMetric(OldNewMetric):
    """PASCAL VOC's AP. Difficult boxes are ignored, and a box's size counts both end pixels.

    Args:
        eval_mode: '11points' (VOC 2007) or 'area' (VOC 2010 and later).
    """

    default_prefix = 'pascal_voc'

    def __init__(self, eval_mode: str = '11points', iou_thr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice('eval_mode', eval_mode, EVAL_MODES)
        self.eval_mode, self.iou_thr = eval_mode, iou_thr

    @property
    def protocol(self) -> str:
        return f'VOC AP, {EVAL_MODES[self.eval_mode]}, at IoU {self.iou_thr}'

    def figures(self, results: list[ImageResult], num_classes: int) -> dict[str, ByClass]:
        by_class = voc_curves(results, num_classes, self.iou_thr, self.eval_mode)
        return {'AP': [float(each['ap']) if each['num_gts'] else None for each in by_class]}


def voc_curves(
    results: list[ImageResult], num_classes: int, iou_thr: float, eval_mode: str
) -> list[dict[str, Any]]:
    """Each class's `num_gts`, `ap`, `recall` and `precision`."""
    detections, truths = [], []
    for image in results:
        scored = np.column_stack([image.found.corners, image.scores])
        detections.append([scored[image.found.labels == i] for i in range(num_classes)])
        truths.append(
            dict(
                bboxes=image.true.corners,
                labels=image.true.labels,
                bboxes_ignore=image.ignored.corners,
                labels_ignore=image.ignored.labels,
            )
        )
    _, by_class = eval_map(
        detections,
        truths,
        iou_thr=iou_thr,
        eval_mode=eval_mode,
        use_legacy_coordinate=True,
        logger='silent',
        nproc=1,
    )
    return by_class
