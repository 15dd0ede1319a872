"""What speaks for a candidate box, and how much each thing counts.

One set of logistic weights serves all classes and data. docs/benchmarks.md has the method.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

FEW_BOXES, PLENTY_OF_BOXES = 20, 100


class Evidence(NamedTuple):
    """Values for each box and class, or their weights. docs/branch.md says what each is."""

    proposal: Tensor | float = 0.0
    imprint: Tensor | float = 0.0
    unclaimed: Tensor | float = 0.0
    cosine: Tensor | float = 0.0
    centred: Tensor | float = 0.0
    margin: Tensor | float = 0.0
    contrast: Tensor | float = 0.0
    likeness: Tensor | float = 0.0
    lead: Tensor | float = 0.0
    fit: Tensor | float = 0.0
    bias: Tensor | float = 0.0


class Trust(NamedTuple):
    """The weights for a box that a branch proposed, and for one that the base did."""

    branch: Evidence
    base: Evidence

    def logits(self, evidence: Evidence, from_base: Tensor) -> Tensor:
        """(P, C), for (P,) flags."""
        branch, base = (
            sum(value * weight for value, weight in zip(evidence, weights, strict=True) if weight)
            for weights in self
        )
        return torch.where(from_base[:, None], base, branch)


OWN_TRUST = Trust(
    Evidence(proposal=0.6, unclaimed=0.3, cosine=3, likeness=2.1, lead=1.8, fit=0.6, bias=0.2),
    Evidence(proposal=0.6, imprint=8, centred=6, contrast=1.5, likeness=0.7, bias=-2),
)
PRETRAINED_TRUST = Trust(
    Evidence(proposal=0.45, cosine=10, likeness=1.5, lead=2.5, fit=0.8, bias=1.6),
    Evidence(
        proposal=0.8, imprint=1, centred=8, margin=3, contrast=4, likeness=1, fit=0.15, bias=0.5
    ),
)


def scarcity(counts: Tensor) -> Tensor:
    """1 for a class with few boxes, falling smoothly to 0 for one with plenty."""
    return ((PLENTY_OF_BOXES / counts).log() / math.log(PLENTY_OF_BOXES / FEW_BOXES)).clamp(0, 1)
