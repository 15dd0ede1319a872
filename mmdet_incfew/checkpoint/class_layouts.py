"""Where each kind of head keeps its classes. To grow one more head, register it here."""

from dataclasses import dataclass
from functools import singledispatch

import torch
from mmdet.models import dense_heads
from mmdet.models.roi_heads import BBoxHead
from torch import Tensor, nn

from ..core.templates import ClassTemplates


@dataclass(frozen=True)
class ClassLayout:
    """A layer's output rows: for each anchor `before`, then `width` a class, then `after`.

    Attributes:
        from_mean: A new class starts as the mean of the old ones, not from random values.
    """

    before: int = 0
    width: int = 1
    after: int = 0
    from_mean: bool = False

    def block_size(self, num_classes: int) -> int:
        return self.before + self.width * num_classes + self.after

    def source_rows(self, sources: list[int | None], num_old: int, anchors: int) -> Tensor:
        """For each new row the old row that it continues, or -1.

        Args:
            sources: For each new class its old label, or None.
        """
        rows = list(range(self.before))
        for label in sources:
            first = self.before + self.width * (label or 0)
            rows += [-1] * self.width if label is None else range(first, first + self.width)
        old_size = self.block_size(num_old)
        block = torch.tensor([*rows, *range(old_size - self.after, old_size)])
        offsets = old_size * torch.arange(anchors)[:, None]
        return torch.where(block < 0, block, block + offsets).flatten()


@singledispatch
def class_layouts(module: nn.Module) -> dict[str, ClassLayout]:
    """The module's layers or tensors whose rows depend on the classes, by attribute name."""
    return {}


@class_layouts.register(dense_heads.YOLOV3Head)
def _yolov3(head: dense_heads.YOLOV3Head) -> dict[str, ClassLayout]:
    return {'convs_pred': ClassLayout(before=5)}


@class_layouts.register(BBoxHead)
def _two_stage(head: BBoxHead) -> dict[str, ClassLayout]:
    layouts = {}
    if head.with_cls:
        layouts['fc_cls'] = ClassLayout(after=head.fc_cls.out_features - head.num_classes)
    if head.with_reg and not head.reg_class_agnostic:
        # How to tighten a box depends little on its class, and a few shots cannot teach it.
        layouts['fc_reg'] = ClassLayout(width=head.bbox_coder.encode_size, from_mean=True)
    return layouts


@class_layouts.register(ClassTemplates)
def _templates(_: ClassTemplates) -> dict[str, ClassLayout]:
    return {'means': ClassLayout(), 'counts': ClassLayout()}


def _register_dense_head(head_type: type, classifier: str) -> None:
    class_layouts.register(
        head_type,
        lambda head: {classifier: ClassLayout(after=head.cls_out_channels - head.num_classes)},
    )


_register_dense_head(dense_heads.RetinaHead, 'retina_cls')
_register_dense_head(dense_heads.FCOSHead, 'conv_cls')
_register_dense_head(dense_heads.ATSSHead, 'atss_cls')
_register_dense_head(dense_heads.RTMDetHead, 'rtm_cls')
