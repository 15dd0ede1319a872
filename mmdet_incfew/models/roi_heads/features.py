"""The last features of a RoI head: what its classifier reads."""

from collections.abc import Sequence

from mmdet.models.roi_heads import StandardRoIHead
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from ...core.recording import recording


def box_features(roi_head: StandardRoIHead, maps: Sequence[Tensor], boxes: list[Tensor]) -> Tensor:
    """(N, D) features, for each image's (n, 4) boxes in the input's pixels."""
    with recording(roi_head.bbox_head.fc_cls) as calls:
        roi_head._bbox_forward(maps, bbox2roi(boxes))
    return calls[0].input
