"""Gathers what one step's verifier is to judge in one image. Boxes are in shares of its sides."""

import torch
from torch.nn import functional

from ...core.detections import Detections, claims
from ...core.few_shots import FewShots
from ...core.verifier import Candidates
from .base_proposals import Proposals
from .branches import WEAKEST_CANDIDATE

WORTH_A_LOOK = 0.002  # An image with no candidate of this score skips the encoder.


def gather_candidates(
    few: FewShots, from_branch: Detections | None, from_base: Proposals | None, known: Detections
) -> Candidates | None:
    """Args:
    from_branch: Its labels count from the step's first class.
    from_base: Candidates for each class, as far as it has few examples.
    known: The base's own detections.
    """
    parts, count = [], len(few.scarcity)
    if from_branch is not None:
        boxes, scores, labels = from_branch
        own = (labels >= 0) & (labels < count) & (scores >= WEAKEST_CANDIDATE)
        boxes, scores, labels = from_branch.select(own)
        if (scores >= WORTH_A_LOOK).any():
            table = functional.one_hot(labels, count) * scores[:, None] * few.branch_share()
            parts.append((boxes, table, torch.zeros_like(table), torch.zeros_like(scores).bool()))
    if from_base is not None and len(from_base.boxes):
        boxes, scores, roi_features = from_base
        table = scores[:, None] * few.scarcity
        parts.append((boxes, table, few.imprint(roi_features), torch.ones_like(scores).bool()))
    if not parts:
        return None
    boxes, table, imprint, is_base = map(torch.cat, zip(*parts, strict=True))
    return Candidates(boxes, table, imprint, claims(boxes, known), is_base)
