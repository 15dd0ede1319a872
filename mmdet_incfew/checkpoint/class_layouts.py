"""Where each kind of head keeps its classes. To grow one more head, list it here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.dense_heads import DETRHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.dense_heads.base_mask_head import BaseMaskHead
from mmdet.models.roi_heads import BBoxHead
from torch import Tensor, nn

from ..core.score_scale import ScoreScale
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


Layouts = dict[str, ClassLayout]


def _box_head(head: BBoxHead) -> Layouts:
    layouts = {}
    if head.with_cls:
        layouts['fc_cls'] = ClassLayout(after=head.fc_cls.out_features - head.num_classes)
    if head.with_reg and not head.reg_class_agnostic:
        # How to tighten a box depends little on its class, and a few shots cannot teach it.
        layouts['fc_reg'] = ClassLayout(width=head.bbox_coder.encode_size, from_mean=True)
    return layouts


def _classifier(name: str) -> Callable[[Any], Layouts]:
    return lambda head: {name: ClassLayout(after=head.cls_out_channels - head.num_classes)}


# By name, since mmdet's subclasses often keep their classes elsewhere than their parents do.
HEADS: dict[str, Callable[[Any], Layouts]] = {
    'YOLOV3Head': lambda _: {'convs_pred': ClassLayout(before=5)},
    **dict.fromkeys(('BBoxHead', 'ConvFCBBoxHead', 'DoubleConvFCBBoxHead'), _box_head),
    **dict.fromkeys(('Shared2FCBBoxHead', 'Shared4Conv1FCBBoxHead'), _box_head),
    **dict.fromkeys(('RetinaHead', 'RetinaSepBNHead', 'PISARetinaHead'), _classifier('retina_cls')),
    **dict.fromkeys(('FreeAnchorRetinaHead', 'FSAFHead'), _classifier('retina_cls')),
    **dict.fromkeys(('FCOSHead', 'NASFCOSHead'), _classifier('conv_cls')),
    **dict.fromkeys(('ATSSHead', 'PAAHead'), _classifier('atss_cls')),
    **dict.fromkeys(('RTMDetHead', 'RTMDetSepBNHead'), _classifier('rtm_cls')),
    'TOODHead': _classifier('tood_cls'),
    'VFNetHead': _classifier('vfnet_cls'),
}


def stock_name(module: nn.Module) -> str:
    """Of its class, or of the one of mmdet's that this derives from."""
    kinds = (kind for kind in type(module).__mro__ if kind.__module__.startswith('mmdet.'))
    return next(kinds, type(module)).__name__


def class_layouts(module: nn.Module) -> Layouts:
    """The module's layers or tensors whose rows depend on the classes, by attribute name."""
    if isinstance(module, ClassTemplates):
        return {'means': ClassLayout(), 'counts': ClassLayout()}
    if isinstance(module, ScoreScale):
        return {'ranked': ClassLayout()}
    return HEADS.get(stock_name(module), lambda _: {})(module)


def heads_that_cannot_grow(model: nn.Module) -> list[str]:
    """An RPN is left out: it has one class, whatever the model's."""
    kinds = (BaseDenseHead, BaseMaskHead, BBoxHead, DETRHead)
    heads = (m for name, m in model.named_modules() if isinstance(m, kinds) and 'rpn' not in name)
    return sorted({type(head).__name__ for head in heads if not class_layouts(head)})
