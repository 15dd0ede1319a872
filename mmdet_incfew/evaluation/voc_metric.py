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
        score_thr: Also gives the precision and recall of the detections from this score up.
    """

    default_prefix = 'pascal_voc'

    def __init__(
        self,
        eval_mode: str = '11points',
        iou_thr: float = 0.5,
        score_thr: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice('eval_mode', eval_mode, EVAL_MODES)
        self.eval_mode, self.iou_thr, self.score_thr = eval_mode, iou_thr, score_thr

    @property
    def protocol(self) -> str:
        return f'VOC AP, {EVAL_MODES[self.eval_mode]}, at IoU {self.iou_thr}'

    def figures(self, results: list[ImageResult], num_classes: int) -> dict[str, ByClass]:
        by_class = voc_curves(results, num_classes, self.iou_thr, self.eval_mode)
        figures = {'AP': [float(each['ap']) if each['num_gts'] else None for each in by_class]}
        if self.score_thr is not None:
            scores = np.concatenate([image.scores for image in results])
            labels = np.concatenate([image.found.labels for image in results])
            shown = np.bincount(labels[scores >= self.score_thr], minlength=num_classes)
            for name, without in (('precision', None), ('recall', 0.0)):
                figures[name] = [
                    None if not curve['num_gts'] else float(curve[name][n - 1]) if n else without
                    for curve, n in zip(by_class, shown, strict=True)
                ]
        return figures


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
