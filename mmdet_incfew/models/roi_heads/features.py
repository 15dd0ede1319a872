"""The last features of a RoI head: what its classifier reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mmdet.models.roi_heads import StandardRoIHead
from mmdet.structures.bbox import bbox2roi
from torch import Tensor


@contextmanager
def recording_features(roi_head: StandardRoIHead) -> Iterator[list[Tensor]]:
    """Yields a list that gains the (N, D) features of each pass through the box head."""
    seen: list[Tensor] = []
    classifier = roi_head.bbox_head.fc_cls
    with classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


def box_features(roi_head: StandardRoIHead, maps: Sequence[Tensor], boxes: list[Tensor]) -> Tensor:
    """(N, D) features, for each image's (n, 4) boxes in the input's pixels."""
    with recording_features(roi_head) as seen:
        roi_head._bbox_forward(maps, bbox2roi(boxes))
    return seen[0]
