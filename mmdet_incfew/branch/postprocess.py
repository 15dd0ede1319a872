"""One label for each object, and then the only ragged work: a list of boxes for each image."""

from collections.abc import Sequence

import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..core.detections import Detections
from .boxes import pairwise_iou
from .settings import Rivalry

HIDDEN = -1.0  # The score of padding.


def padded(found: Sequence[InstanceData]) -> Detections:
    """With a last column of padding, so that there always is one."""
    columns = (('bboxes', 0.0), ('scores', HIDDEN), ('labels', 0))
    return Detections(
        *(
            pad_sequence(
                [
                    torch.cat([rows := each[key], rows.new_full((1, *rows.shape[1:]), fill)])
                    for each in found
                ],
                batch_first=True,
                padding_value=fill,
            )
            for key, fill in columns
        )
    )


def settle(
    known: Detections, new: Detections, rivals: Tensor, sure: Tensor, rules: Rivalry
) -> tuple[Detections, Detections]:
    """Where two classes claim one object, the loser's score falls by the winner's.

    Args:
        known, new: (B, N) and (B, K) boxes in pixels, with the model's labels.
        rivals: (classes, classes) flags of the pairs that cannot be one object.
        sure: (B, K, N) or less: from which score on a new box beats a known one, whatever its own.
    """

    def clashes(others: Detections) -> Tensor:
        same_object = pairwise_iou(new.boxes, others.boxes) > rules.iou
        return same_object & rivals[new.labels[:, :, None], others.labels[:, None]]

    def beaten(found: Detections, winners: Tensor) -> Detections:
        lowered = (found.scores * (1 - winners)).clamp(max=rules.loser_cap)
        lost = (winners > 0) & (found.scores > 0)
        return found._replace(scores=torch.where(lost, lowered, found.scores))

    ours, theirs = new.scores[:, :, None], new.scores[:, None]
    new = beaten(new, (theirs * (clashes(new) & (theirs > ours))).amax(dim=2))
    if not rules.overrules:
        return known, new
    ours, theirs, clash = new.scores[:, :, None], known.scores[:, None], clashes(known)
    wins = ours > theirs.minimum(sure)
    return (
        beaten(known, (ours * (clash & wins)).amax(dim=1)),
        beaten(new, (theirs * (clash & ~wins)).amax(dim=2)),
    )


def listed(found: Detections, from_base: Sequence[InstanceData]) -> list[InstanceData]:
    """Each image's boxes, best first. The base's come first in `found`, and keep their masks."""
    order = found.scores.argsort(dim=1, descending=True, stable=True)
    results = []
    for index, count in enumerate((found.scores > HIDDEN).sum(dim=1).tolist()):
        rows, base = order[index, :count], from_base[index]
        boxes, scores, labels = (column[index, rows] for column in found)
        result = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        for key, column in base.items():
            if key not in result and isinstance(column, Tensor):
                with_blank = torch.cat([column, column.new_zeros(1, *column.shape[1:])])
                result[key] = with_blank[rows.clamp(max=len(base))]
        results.append(result)
    return results
