"""The weights of the evidence before any are fitted. `benchmarks/branch_prior.py` writes them."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from .encoder import OWN
from .evidence import EVIDENCE, FROM_BASE
from .step import Step

FILE = Path(__file__).with_name('prior.json')
FEW_BOXES, PLENTY_OF_BOXES = 20, 100
# The share of the true boxes among a base's first proposals: on foreign and on like images.
POOR_COVERAGE, GOOD_COVERAGE = 0.3, 0.55
USUAL_COVERAGE, BOXES_TO_DOUBT_IT = 0.7, 3
LEAST_TRUST = 0.02


def read_prior(encoder: str) -> dict[str, Tensor]:
    """For each situation: ranking and scoring, by source, by evidence."""
    table = json.loads(FILE.read_text('utf-8'))[OWN if encoder == OWN else 'pretrained']
    return {
        situation: torch.tensor(
            [[[each.get(name, 0.0) for name in EVIDENCE] for each in use] for use in uses]
        )
        for situation, uses in table.items()
    }


def trust_in_base(proposed: Sequence[bool]) -> float:
    """From whether it proposed each true box."""
    coverage = (sum(proposed) + BOXES_TO_DOUBT_IT * USUAL_COVERAGE) / (
        len(proposed) + BOXES_TO_DOUBT_IT
    )
    return min(max((coverage - POOR_COVERAGE) / (GOOD_COVERAGE - POOR_COVERAGE), LEAST_TRUST), 1)


def set_prior(step: Step, counts: Tensor, trust: float = 1.0) -> None:
    """Args:
    counts: (C,) boxes of each class.
    trust: In the base's proposals.
    """
    prior = {key: each[:, :, None] for key, each in read_prior(step.settings.look.encoder).items()}
    counts, kind = counts.cpu(), 'trained' if step.head else 'untrained'
    weights = prior[f'{kind}, one shot'].lerp(
        prior[f'{kind}, ten shots'], counts.log10().clamp(0, 1)[:, None]
    )
    scarcity = (PLENTY_OF_BOXES / counts).log() / math.log(PLENTY_OF_BOXES / FEW_BOXES)
    scarcity = scarcity.clamp(0, 1)
    if step.head:
        reliance = scarcity * trust
        # The fewer other classes a head has seen, the more it takes for its own.
        alone = prior['many classes'].lerp(prior['one class'], 1 / len(counts))
        blended = alone.lerp(weights, reliance[:, None])
        weights = torch.cat([blended[:, :FROM_BASE], weights[:, FROM_BASE:]], dim=1)
    else:
        reliance = scarcity = torch.ones_like(scarcity)
    step.ranking.copy_(weights[0])
    step.scoring.copy_(weights[1])
    step.scarcity.copy_(scarcity)
    step.reliance.copy_(reliance)
