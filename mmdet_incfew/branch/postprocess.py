"""One box and one label for each object, and the only ragged work: tiles, and the final lists."""

from collections.abc import Sequence

import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..core.detections import HIDDEN, Detections
from ..core.suppression import survivors
from .boxes import area, pairwise_iou, shared_area, sides
from .settings import Rivalry, StepSettings
from .tiles import Tiles, out_of_tiles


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


def joined_tiles(found: Detections, tiles: Tiles, settings: StepSettings) -> Detections:
    """(T, K) boxes in shares of their tiles, to (B, M) in shares of their images."""
    if tiles.places is None:
        return found
    images = zip(*(each.split(tiles.counts) for each in (*found, tiles.places)), strict=True)
    joined = [_joined(Detections(*columns), places, settings) for *columns, places in images]
    return Detections(*map(torch.stack, zip(*joined, strict=True)))


def _joined(found: Detections, places: Tensor, settings: StepSettings) -> Detections:
    rules, cells = settings.joining, settings.look.cells
    assert rules
    inner_edges = ((places - 0.5).abs() < 0.5 - 1e-4)[:, None]
    cut = (((found.boxes - 0.5).abs() > 0.5 - rules.edge / cells) & inner_edges).any(dim=2)
    coarse = (area(places) > 1.01 * area(places).min())[:, None]
    doubtful = (cut | coarse & (sides(found.boxes).amax(dim=2) < rules.smallest / cells)).flatten()
    boxes, labels = out_of_tiles(found.boxes, places).flatten(0, 1), found.labels.flatten()
    scores = torch.where(doubtful, rules.doubtful, 1) * found.scores.flatten()
    scores = torch.where(scores >= settings.score_thr, scores, HIDDEN)
    scores, rows = survivors(
        Detections(boxes, scores, labels), settings.judging.nms_iou, rules.most
    )
    boxes, labels = boxes[rows], labels[rows]
    inside = shared_area(boxes[:, None], boxes) > rules.inside * area(boxes)[:, None]
    part = (inside & (labels[:, None] == labels) & (scores[:, None] < scores)).any(dim=1)
    return Detections(boxes, torch.where(part & doubtful[rows], HIDDEN, scores), labels)


def without_repeats(
    known: Detections, new: Detections, iou: float
) -> tuple[Detections, Detections]:
    """Where a step finds again what was known, under the same label, the better box stays."""
    same = (pairwise_iou(new.boxes, known.boxes) > iou) & (
        new.labels[:, :, None] == known.labels[:, None]
    )
    wins = new.scores[:, :, None] > known.scores[:, None]
    return (
        known._replace(scores=torch.where((same & wins).any(dim=1), HIDDEN, known.scores)),
        new._replace(scores=torch.where((same & ~wins).any(dim=2), HIDDEN, new.scores)),
    )


def settle(
    known: Detections,
    new: Detections,
    rivals: Tensor,
    of_base: Tensor,
    sure: Tensor,
    rules: Rivalry,
) -> tuple[Detections, Detections]:
    """Where two classes claim one object, the loser's score falls by the winner's.

    Args:
        known, new: (B, N) and (B, K) boxes in pixels, with the model's labels.
        rivals: (classes, classes) flags of the pairs that cannot be one object.
        of_base: (B, N) flags. The base has never seen the new classes, so its score says nothing
            against them: a box that loses to it is only kept under the cap.
        sure: (B, K, 1) scores from which a new box beats any of the base's.
    """

    def clashes(others: Detections) -> Tensor:
        same_object = pairwise_iou(new.boxes, others.boxes) > rules.iou
        return same_object & rivals[new.labels[:, :, None], others.labels[:, None]]

    def beaten(found: Detections, lost: Tensor, winners: Tensor, dim: int) -> Detections:
        lowered = (found.scores * (1 - (winners * lost).amax(dim))).clamp(max=rules.loser_cap)
        lost = lost.any(dim) & (found.scores > 0)
        return found._replace(scores=torch.where(lost, lowered, found.scores))

    ours, theirs = new.scores[:, :, None], new.scores[:, None]
    new = beaten(new, clashes(new) & (theirs > ours), theirs, dim=2)
    if not rules.overrules:
        return known, new
    ours, theirs, clash = new.scores[:, :, None], known.scores[:, None], clashes(known)
    wins = (ours > theirs) | of_base[:, None] & (ours > sure)
    return (
        beaten(known, clash & wins, ours, dim=1),
        beaten(new, clash & ~wins, theirs * ~of_base[:, None], dim=2),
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
