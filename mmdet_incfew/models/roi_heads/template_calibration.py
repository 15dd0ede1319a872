import logging
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.layers import multiclass_nms
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.registry import MODELS
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from ...core import InputError
from ...core.recording import recording
from ...core.templates import ClassTemplates


@MODELS.register_module()
class TemplateCalibrationRoIHead(StandardRoIHead):
    """Mixes each novel-class score with the cosine between its RoI and the class's template.

    This comes before the score threshold and NMS, so a weak candidate can be rescued. Training is
    the stock head's. `TemplateHook` builds the templates, and they are saved with the weights.

    Args:
        alpha: The classifier's share of the score; 1 switches calibration off.
        score_floor: A candidate whose own score is below this is left as it is. With 0, as in
            the paper, nearly every RoI passes the threshold and crowds out the base classes.
    """

    def __init__(self, alpha: float = 0.5, score_floor: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not (0 <= alpha <= 1 and 0 <= score_floor <= 1):
            raise InputError('alpha and score_floor must lie between 0 and 1.')
        self.alpha, self.score_floor = alpha, score_floor
        self.templates = ClassTemplates(
            self.bbox_head.num_classes, self.bbox_head.fc_cls.in_features
        )
        self._checked = False

    def predict_bbox(
        self,
        x: Sequence[Tensor],
        batch_img_metas: list[dict[str, Any]],
        rpn_results_list: list[InstanceData],
        rcnn_test_cfg: Any,
        rescale: bool = False,
    ) -> list[InstanceData]:
        self._warn_if_untaught()
        counts = [len(proposals) for proposals in rpn_results_list]
        if not any(counts):
            return super().predict_bbox(
                x, batch_img_metas, rpn_results_list, rcnn_test_cfg, rescale
            )
        # With no test config, the stock head gives every class's box and score for each RoI.
        with recording(self.bbox_head.fc_cls) as calls:
            candidates = super().predict_bbox(x, batch_img_metas, rpn_results_list, None, rescale)
        scores = torch.cat([image.scores for image in candidates]).float()
        scores[:, :-1] = self.templates.calibrate(
            scores[:, :-1], calls[0].input, self.alpha, self.score_floor
        )
        for image, calibrated in zip(candidates, scores.split(counts), strict=True):
            image.scores = calibrated
        if rcnn_test_cfg is None:
            return candidates
        return [_suppress(image, rcnn_test_cfg) for image in candidates]

    def _warn_if_untaught(self) -> None:
        if not self._checked and not self.templates.counts.any():
            print_log(
                'This model holds no templates, so scores are not calibrated. They are built when '
                'it trains with `mim train mmdet_incfew`, or with TemplateHook in custom_hooks.',
                'current',
                logging.WARNING,
            )
        self._checked = True


def _suppress(candidates: InstanceData, cfg: Any) -> InstanceData:
    boxes = candidates.bboxes if len(candidates) else candidates.bboxes[:, :4]
    found, labels = multiclass_nms(
        boxes, candidates.scores, cfg.score_thr, cfg.nms, cfg.max_per_img
    )
    return InstanceData(bboxes=found[:, :4], scores=found[:, 4], labels=labels)
