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
from ...core.score_scale import ScoreScale
from ...core.templates import ClassTemplates

UNSCALED_FLOOR = 0.01  # Checkpoints up to format 2 have no scale, and would let every RoI through.


@MODELS.register_module()
class TemplateCalibrationRoIHead(StandardRoIHead):
    """Mixes each novel-class score with the cosine between its RoI and the class's template.

    This comes before the score threshold and NMS, so a weak candidate can be rescued. The mix
    decides the order, and is then put back on the classifier's scale. Training is the stock
    head's. `TemplateHook` fits the templates and that scale, and they are saved with the weights.

    Args:
        alpha: The classifier's share of the score; 1 switches calibration off.
        score_floor: A candidate whose own score is below this is left as it is.
        caution: Divides the odds of a calibrated score.
    """

    def __init__(
        self,
        alpha: float = 0.5,
        score_floor: float | None = None,
        caution: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (0 <= alpha <= 1 and 0 <= (score_floor or 0) <= 1 and caution > 0):
            raise InputError('alpha and score_floor must lie between 0 and 1, and caution above 0.')
        self.alpha, self.score_floor, self.caution = alpha, score_floor, caution
        self.templates = ClassTemplates(
            self.bbox_head.num_classes, self.bbox_head.fc_cls.in_features
        )
        self.scale = ScoreScale(self.bbox_head.num_classes)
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
        candidates, features = self.candidates(x, batch_img_metas, rpn_results_list, rescale)
        scores = torch.cat([image.scores for image in candidates]).float()
        if self.alpha < 1:
            with torch.autocast(scores.device.type, enabled=False):
                scores[:, :-1] = self.calibrate(scores[:, :-1], features)
        for image, calibrated in zip(candidates, scores.split(counts), strict=True):
            image.scores = calibrated
        if rcnn_test_cfg is None:
            return candidates
        return [_suppress(image, rcnn_test_cfg) for image in candidates]

    def candidates(
        self,
        x: Sequence[Tensor],
        metas: list[dict[str, Any]],
        proposals: list[InstanceData],
        rescale: bool = False,
    ) -> tuple[list[InstanceData], Tensor]:
        """Every class's box and own score for each RoI of each image, and all their features."""
        with recording(self.bbox_head.fc_cls) as calls:
            candidates = super().predict_bbox(x, metas, proposals, None, rescale)
        return candidates, calls[0].input

    def calibrate(self, scores: Tensor, features: Tensor) -> Tensor:
        """(N, C) scores, for the classes that have a template."""
        mixed, scaled = self.templates.mixed(scores, features, self.alpha), self.scale.fitted
        own = self.scale(mixed, self.alpha)
        mixed = torch.where(scaled, own / (own + self.caution * (1 - own)), mixed)
        floor = UNSCALED_FLOOR * ~scaled if self.score_floor is None else self.score_floor
        return torch.where((self.templates.counts > 0) & (scores >= floor), mixed, scores)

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
