"""NMS for a whole batch, in fixed shapes: nothing here waits for the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import area, shared_area, take
from .evidence import Candidates
from .settings import Judging


class Finalists(NamedTuple):
    """(B, K) pairs of a box and a class, best first, and whether NMS `kept` each."""

    boxes: Tensor
    labels: Tensor
    sources: Tensor
    evidence: Tensor
    offsets: Tensor
    kept: Tensor


def select(
    candidates: Candidates, ranking: Tensor, count: int, judging: Judging, votes: Tensor | None
) -> Finalists:
    """Args:
    ranking: (2, C, E) weights of the evidence.
    votes: (C,) how far a box moves to the mean of those like it, by their odds.
    """
    logits = (candidates.evidence * ranking[candidates.sources]).sum(dim=3) + candidates.offsets
    logits, pairs = logits.flatten(1).topk(min(count, logits[0].numel()))
    rows, labels = pairs // ranking.size(1), pairs % ranking.size(1)
    boxes, sources = take(candidates.boxes, rows), candidates.sources.gather(1, rows)
    areas, same_class = area(boxes), labels[:, :, None] == labels[:, None]
    shared = shared_area(boxes[:, :, None], boxes.mT.contiguous().mT[:, None]) * same_class
    overlaps = shared / (areas[:, :, None] + areas[:, None] - shared).clamp(min=1e-9)
    kept = suppress(overlaps > judging.nms_iou, judging.nms_rounds) & (areas > 0)
    if votes is not None:
        odds = torch.where(overlaps > judging.vote_iou, logits[:, None], -1e4)
        boxes = boxes.lerp(odds.softmax(dim=2) @ boxes, votes[labels, None])
    # Last among the evidence: the largest share of a box that lies in a better one of its class.
    part = (shared * kept[:, None]).tril(-1).amax(dim=2) / areas.clamp(min=1e-9)
    evidence = take(candidates.evidence.flatten(1, 2), pairs)
    evidence = torch.cat([evidence[..., :-1], part[..., None]], dim=2)
    offsets = candidates.offsets.flatten(1).gather(1, pairs)
    return Finalists(boxes, labels, sources, evidence, offsets, kept)


def suppress(clashes: Tensor, rounds: int) -> Tensor:
    """Cluster-NMS (Zheng et al., 2021), which is greedy NMS for chains of up to `rounds` clashes.

    Args:
        clashes: (B, K, K) flags, for boxes sorted best first.
    """
    better = clashes.tril(-1).float()
    kept = torch.ones_like(better[..., :1])
    for _ in range(rounds):
        kept = (better @ kept == 0).float()
    return kept[..., 0].bool()
