from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, complete_box_iou_loss

from ...core.label_selection import has_area

BACKGROUND = 0  # In an assigner's `gt_inds`, where box i is i + 1.
IGNORED = -1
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
        truths = [_inside(truth, limits) for truth in truths]
        matches = torch.stack(
            [
                self._match(anchors, sizes, truth, ignore and _inside(ignore, limits))
                for truth, ignore in zip(truths, ignored, strict=True)
            ]
        )

        image, anchor = torch.nonzero(matches > BACKGROUND, as_tuple=True)
        counts = matches.new_tensor([0, *map(len, truths)])
        matched = counts.cumsum(0)[image] + matches[image, anchor] - 1
        boxes = torch.cat([truth.bboxes for truth in truths])[matched]
        labels = torch.cat([truth.labels for truth in truths])[matched]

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

    def _match(
        self,
        anchors: Tensor,
        sizes: list[torch.Size],
        truth: InstanceData,
        ignored: InstanceData | None,
    ) -> Tensor:
        """For each of the (A, 4) anchors: `IGNORED`, `BACKGROUND`, or its box's index plus one."""
        flags = torch.cat(self.responsible_flags(sizes, truth.bboxes, anchors.device))
        priors = InstanceData(priors=anchors, responsible_flags=flags)
        matches = self.assigner.assign(priors, truth).gt_inds
        if ignored:
            inside = bbox_overlaps(anchors, ignored.bboxes, mode='iof').amax(dim=1)
            unsure = self._match(anchors, sizes, ignored, None) != BACKGROUND
            unsure |= inside > self.ignore_iof_thr
            matches = matches.masked_fill(unsure & (matches == BACKGROUND), IGNORED)
        return matches


def _inside(instances: InstanceData, limits: Tensor) -> InstanceData:
    """Clips boxes to the input and leaves out empty ones, on which the assigner would fail."""
    boxes = instances.bboxes.clamp(min=0).minimum(limits)
    labels = instances.get('labels', boxes.new_zeros(len(boxes)).long())  # Ignored ones need none.
    return InstanceData(bboxes=boxes, labels=labels)[has_area(boxes)]
