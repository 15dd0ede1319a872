"""One step: all that turns a frozen map into boxes of its classes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..core.detections import HIDDEN, Detections
from .boxes import take
from .evidence import (
    EVIDENCE,
    FROM_BASE,
    FROM_HEAD,
    SOURCES,
    Candidates,
    CentredTemplates,
    Evidence,
    of_base,
    of_templates,
    stacked,
)
from .head import Head
from .proposals import Proposals
from .selection import Finalists, select
from .settings import StepSettings

NEVER = -1e4  # A logit.


class Sight(NamedTuple):
    """A batch's (B, n, n, D) maps, and the base's padded proposals in shares of the sides."""

    maps: Tensor
    proposals: Proposals | None


class Step(nn.Module):
    """Args:
        roi_width: Of the base's RoI features, or 0.

    Attributes:
        imprints: Templates in the base's RoI head.
        ranking, scoring: (2, C, E) weights of the evidence: to choose boxes, and for their scores.
        scarcity: (C,) 1 for a class of few boxes, falling to 0 for one with plenty.
        reliance: (C,) how far the base's proposals count.
        repeats: Whether the model had one of these classes before.
    """

    repeats = False
    ranking: Tensor
    scoring: Tensor
    scarcity: Tensor
    reliance: Tensor

    def __init__(self, settings: StepSettings, roi_width: int) -> None:
        super().__init__()
        self.settings, look, count = settings, settings.look, len(settings.classes)
        self.head = settings.head and Head(look.width, count, settings.head)
        self.templates = CentredTemplates(count, look.template_width)
        has_rois = settings.proposals and roi_width
        self.imprints = CentredTemplates(count, roi_width) if has_rois else None
        for name in ('ranking', 'scoring'):
            self.register_buffer(name, torch.zeros(len(SOURCES), count, len(EVIDENCE)))
        for name in ('scarcity', 'reliance'):
            self.register_buffer(name, torch.zeros(count))

    def forward(self, sight: Sight) -> Detections:
        """(B, K) boxes in shares of the sides. Those that are not to be shown are `HIDDEN`."""
        found = self.finalists(self.candidates(sight))
        scores = self.logits(found).sigmoid()
        return Detections(found.boxes, torch.where(found.kept, scores, HIDDEN), found.labels)

    def candidates(self, sight: Sight) -> Candidates:
        settings, head, proposals = self.settings, self.head, sight.proposals
        parts = []
        if head:
            glance = head(head.project(head.reduce(sight.maps)))
            peaks = glance.peaks(settings.peaks)
            second, boxes = head.look_again(glance, take(glance.boxes, peaks).clamp(0, 1))
            evidence = dict(first_look=take(glance.logits, peaks), second_look=second)
            parts.append(self._judged(sight, boxes, FROM_HEAD, evidence, torch.zeros_like(second)))
        if proposals:
            boxes, evidence = proposals.boxes, of_base(self.imprints, proposals, settings.judging)
            if head:
                evidence['second_look'], moved = head.look_again(glance, boxes)
                boxes = boxes.lerp(moved, settings.judging.base_shift)
            offsets = ((proposals.scores >= 0)[..., None] * self.reliance).log().clamp(min=NEVER)
            parts.append(self._judged(sight, boxes, FROM_BASE, evidence, offsets))
        return Candidates(*(torch.cat(columns, dim=1) for columns in zip(*parts, strict=True)))

    def _judged(
        self, sight: Sight, boxes: Tensor, source: int, given: Evidence, offsets: Tensor
    ) -> Candidates:
        boxes, maps = boxes.clamp(0, 1), sight.maps[..., : self.settings.look.template_width]
        evidence = given | of_templates(self.templates, maps, boxes, self.settings.judging)
        sources = torch.full_like(boxes[..., 0], source, dtype=torch.long)
        return Candidates(boxes, sources, stacked(evidence), offsets)

    def finalists(self, candidates: Candidates) -> Finalists:
        settings, votes = self.settings, self.reliance if self.settings.proposals else None
        found = select(candidates, self.ranking, settings.finalists, settings.judging, votes)
        return found._replace(kept=found.kept & (found.offsets > NEVER))

    def logits(self, found: Finalists) -> Tensor:
        weights = self.scoring[found.sources, found.labels]
        return (found.evidence * weights).sum(dim=2) + found.offsets
