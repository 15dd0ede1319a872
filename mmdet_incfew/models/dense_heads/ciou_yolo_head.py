from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.models.task_modules import GridAssigner
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, complete_box_iou_loss

from ...core import InputError
from .grid_assignment import BACKGROUND, IGNORED, BatchBoxes, Grid, assign, share_inside

MAX_LOG_SCALE = 10.0  # Keeps the exponential in the box decoding finite.


@MODELS.register_module()
class CIoUYOLOV3Head(YOLOV3Head):
    """`YOLOV3Head` with the box loss (2 - w * h) * (1 - CIoU), that honours ignored boxes.

    w * h is the true box's share of the input. Weights and predictions are the stock head's;
    `loss_xy` and `loss_wh` are unused.

    Args:
        box_loss_weight: The box loss is summed over the batch, then multiplied by this.
        ignore_iof_thr: An anchor is not background if it lies inside an ignored box by more than
            this share, or if the assigner would match it to one.
    """

    def __init__(
        self, *args: Any, box_loss_weight: float = 1.0, ignore_iof_thr: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.box_loss_weight = box_loss_weight
        self.ignore_iof_thr = ignore_iof_thr

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict[str, Any]],
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        with torch.autocast(pred_maps[0].device.type, enabled=False):
            ignored = batch_gt_instances_ignore or [None] * len(batch_gt_instances)
            return self._losses(pred_maps, batch_gt_instances, ignored)

    def _losses(
        self,
        pred_maps: Sequence[Tensor],
        truths: list[InstanceData],
        ignored: Sequence[InstanceData | None],
    ) -> dict[str, Tensor]:
        sizes = [pred_map.shape[-2:] for pred_map in pred_maps]
        levels = self.prior_generator.grid_priors(sizes, device=pred_maps[0].device)
        anchors = torch.cat(levels)
        strides = torch.cat(
            [
                torch.full_like(level[:, :1], stride)
                for level, stride in zip(levels, self.featmap_strides, strict=True)
            ]
        )
        height, width = (side * self.featmap_strides[0] for side in sizes[0])
        limits = anchors.new_tensor([width, height, width, height])
        true = _inside(truths, limits)
        matches = self._match(Grid(anchors, strides), true, _inside(ignored, limits))
        image, anchor = torch.nonzero(matches > BACKGROUND, as_tuple=True)
        matched = matches[image, anchor] - 1
        labels = torch.cat([truth.labels for truth in truths])[matched]
        boxes = true.corners[matched]

        flat = [m.permute(0, 2, 3, 1).reshape(len(m), -1, self.num_attrib) for m in pred_maps]
        predictions = torch.cat(flat, dim=1).float()
        positives = predictions[image, anchor]
        offsets = torch.cat(
            [positives[:, :2].sigmoid(), positives[:, 2:4].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE)], 1
        )
        decoded = self.bbox_coder.decode(anchors[anchor], offsets, strides[anchor])
        small_box_weight = 2 - box_area(boxes) / (width * height)
        box_losses = small_box_weight * complete_box_iou_loss(decoded, boxes)

        class_targets = functional.one_hot(labels, self.num_classes).float()
        smoothing = self.one_hot_smoother
        class_targets = class_targets * (1 - smoothing) + smoothing / self.num_classes
        return dict(
            loss_cls=self.loss_cls(positives[:, 5:], class_targets)
            if len(labels)
            else positives.sum(),
            loss_conf=self.loss_conf(
                predictions[..., 4], (matches > BACKGROUND).float(), weight=(matches != IGNORED)
            ),
            loss_bbox=self.box_loss_weight * box_losses.sum(),
        )

    def _match(self, grid: Grid, true: BatchBoxes, ignored: BatchBoxes) -> Tensor:
        """For each image and anchor: `IGNORED`, `BACKGROUND`, or its box's row plus one."""
        if not isinstance(self.assigner, GridAssigner):
            raise InputError(
                f'CIoUYOLOV3Head needs GridAssigner, not {type(self.assigner).__name__}.'
            )
        matches = assign(self.assigner, grid, true)
        if len(ignored.corners):
            unsure = assign(self.assigner, grid, ignored) != BACKGROUND
            unsure |= share_inside(grid, ignored) > self.ignore_iof_thr
            matches = matches.masked_fill(unsure & (matches == BACKGROUND), IGNORED)
        return matches


def _inside(images: Sequence[InstanceData | None], limits: Tensor) -> BatchBoxes:
    """Their boxes, clipped to the input."""
    boxes = [each.bboxes if each else limits.new_zeros(0, 4) for each in images]
    return BatchBoxes(torch.cat(boxes).clamp(min=0).minimum(limits), list(map(len, boxes)))
