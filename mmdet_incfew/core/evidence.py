"""What speaks for a candidate box, and how much each thing counts.

One set of logistic weights serves all classes and data. docs/benchmarks.md has the method.
"""

import math
from typing import NamedTuple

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
    """The weights for a branch's boxes, with plenty of examples and with few, and for a base's."""

    plenty: Evidence
    few: Evidence
    base: Evidence


OWN_TRUST = Trust(
    plenty=Evidence(proposal=0.6, cosine=3, likeness=2.4, lead=1.8, fit=0.6),
    few=Evidence(proposal=0.6, cosine=3, likeness=2.4, lead=1.8, fit=0.6),
    base=Evidence(proposal=0.6, imprint=4, unclaimed=0.45, centred=8, contrast=1.5),
)
PRETRAINED_TRUST = Trust(
    plenty=Evidence(proposal=0.6, cosine=10, likeness=1.5, lead=2.5, fit=0.8, bias=1.5),
    few=Evidence(proposal=0.4, unclaimed=0.2, centred=8, contrast=2, likeness=2, lead=1, fit=0.2),
    base=Evidence(
        proposal=0.65, imprint=1, unclaimed=0.45, centred=8, contrast=3, likeness=0.7, fit=0.15
    ),
)


def scarcity(counts: Tensor) -> Tensor:
    """1 for a class with few boxes, falling smoothly to 0 for one with plenty."""
    return ((PLENTY_OF_BOXES / counts).log() / math.log(PLENTY_OF_BOXES / FEW_BOXES)).clamp(0, 1)
