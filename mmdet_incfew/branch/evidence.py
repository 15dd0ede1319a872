"""What speaks for a candidate box, beside the head's own logits."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..core.templates import ClassTemplates
from .boxes import box_means, ring_means
from .proposals import Proposals
from .settings import Judging

# In the order of a step's stored weights. docs/branch.md says what each is.
EVIDENCE = (
    *('bias', 'first_look', 'second_look', 'cosine', 'outlier', 'margin', 'contrast'),
    *('dense', 'objectness', 'foreground', 'unclaimed', 'imprint', 'part'),
)
SOURCES = FROM_HEAD, FROM_BASE = 0, 1  # Each has weights of its own.
Evidence = dict[str, Tensor]


class Candidates(NamedTuple):
    """(B, N, 4) boxes, (B, N) sources, (B, N, C, E) evidence, and (B, N, C) logits to add."""

    boxes: Tensor
    sources: Tensor
    evidence: Tensor
    offsets: Tensor


class CentredTemplates(ClassTemplates):
    """Templates of unit features, and the mean `background` of other things."""

    starts_neutral = False
    background: Tensor

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__(num_classes, width)
        self.register_buffer('background', torch.zeros(width))

    def take_in(self, features: Tensor, labels: Tensor, others: Tensor) -> None:
        """One image's examples, and features of other things in it."""
        self.add(features, labels)
        if len(others):
            self.background.lerp_(others.mean(dim=0), len(labels) / self.counts.sum())

    def compare(self, features: Tensor, centring: float) -> tuple[Tensor, Tensor]:
        """`centred_cosines`, for (B, N, D) features."""
        cosines, margins = self.centred_cosines(features.flatten(0, 1), centring * self.background)
        return cosines.unflatten(0, features.shape[:2]), margins.unflatten(0, features.shape[:2])


def of_templates(
    templates: CentredTemplates, maps: Tensor, boxes: Tensor, judging: Judging
) -> Evidence:
    inside = functional.normalize(box_means(maps, boxes), dim=2)
    ring = ring_means(maps, boxes, judging.ring_reach, judging.ring_fade)
    cosine, margin = templates.compare(inside, judging.centring)
    return dict(
        bias=torch.ones_like(cosine),
        cosine=cosine,
        outlier=(-cosine - judging.outlier_gap).relu(),
        margin=margin,
        contrast=-(inside * ring).sum(dim=2, keepdim=True),
    )


def of_base(imprints: CentredTemplates | None, proposals: Proposals, judging: Judging) -> Evidence:
    objectness, foreground, unclaimed = (
        column[..., None].clamp(min=judging.least_share).log()
        for column in (proposals.scores, proposals.foreground, proposals.unclaimed)
    )
    if imprints is None:
        return dict(dense=torch.ones_like(objectness), objectness=objectness)
    imprint, _ = imprints.compare(proposals.roi_features, centring=1)
    return dict(foreground=foreground, unclaimed=unclaimed, imprint=imprint)


def stacked(evidence: Evidence) -> Tensor:
    """(B, N, C, E), with 0 for what is not given."""
    zeros = torch.zeros_like(evidence['cosine'])
    return torch.stack([evidence.get(name, zeros).expand_as(zeros) for name in EVIDENCE], dim=3)
