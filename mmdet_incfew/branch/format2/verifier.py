"""Checks one image's candidates against class templates. Boxes are in shares of its sides."""

from typing import NamedTuple

import torch
from mmengine.config import ConfigDict
from torch import Tensor, nn
from torch.nn import functional

from ...core.detections import Detections
from ...core.templates import ClassTemplates
from .boxes import box_means, ring_means, share_in_better, voted
from .refiner import BoxRefiner

Evidence = dict[str, Tensor | float]


class Candidates(NamedTuple):
    """P boxes, each proposed for any of C classes.

    Attributes:
        scores: (P, C), and 0 where the box is not proposed for the class.
        imprint: (P, C) cosines in the base's RoI head.
        claimed: (P,) the score of the base's best detection on the same object.
        from_base: (P,) whether the base proposed the box, and not a branch.
    """

    boxes: Tensor
    scores: Tensor
    imprint: Tensor
    claimed: Tensor
    from_base: Tensor


class FewShots(nn.Module):
    """What only classes with few examples use. Format 1 lacks it.

    Attributes:
        scarcity: (C,) how far each class is one of those. The base proposes boxes for them.
        centre: The background that cosines are centred on.
        imprinted: Templates in the base's RoI head, and `roi_background` their centre.
    """

    starts_neutral = True
    scarcity: Tensor
    centre: Tensor
    roi_background: Tensor

    def __init__(self, num_classes: int, width: int, roi_width: int) -> None:
        super().__init__()
        self.imprinted = ClassTemplates(num_classes, roi_width)
        self.register_buffer('scarcity', torch.zeros(num_classes))
        self.register_buffer('centre', torch.zeros(width))
        self.register_buffer('roi_background', torch.zeros(roi_width))

    def imprint(self, roi_features: Tensor) -> Tensor:
        if not len(self.roi_background):
            return roi_features.new_zeros(len(roi_features), len(self.scarcity))
        return self.imprinted.centred_cosines(roi_features, self.roi_background)[0]


class Verifier(nn.Module):
    """The templates of one step's classes, and what turns them into boxes and probabilities.

    Attributes:
        background: The mean feature of boxes on other things.
        directions: (D, C) linear discriminants, scaled to 0 at `background` and 1 at an example.
        typical: (C,) cosines to expect between an unseen example and its template.
    """

    background: Tensor
    directions: Tensor
    typical: Tensor

    def __init__(self, step: ConfigDict, width: int, roi_width: int, numbers: ConfigDict) -> None:
        super().__init__()
        self.numbers = numbers
        self.weights = numbers.own if step.encoder == 'own' else numbers.timm
        self.templates = ClassTemplates(step.classes, width)
        self.few = FewShots(step.classes, width, roi_width)
        self.refiner = BoxRefiner(width, numbers.refiner) if step.get('trains', True) else None
        self.register_buffer('background', torch.zeros(width))
        self.register_buffer('directions', torch.zeros(width, step.classes))
        self.register_buffer('typical', torch.zeros(step.classes))

    def forward(self, features: Tensor, candidates: Candidates) -> Detections:
        """The boxes and probabilities that the candidates become, on a (D, h, w) map."""
        numbers = self.numbers
        logits = self._logits(self._examine(features, candidates), candidates.from_base)
        best, places = logits.flatten().topk(min(numbers.finalists, logits.numel()))
        places = places[best > numbers.least_logit]
        rows, labels = places // logits.size(1), places % logits.size(1)
        finalists = Candidates(*(column[rows] for column in candidates))
        found = Detections(finalists.boxes, logits[rows, labels], labels)
        if not len(labels):
            return found
        if self.refiner:
            likeness = self._likeness(features.permute(1, 2, 0)).permute(2, 0, 1)[labels]
            moved, fit = self.refiner(features, likeness, finalists.boxes)
            held_back = (1 - numbers.scarce_shift) * self.few.scarcity[labels, None]
            finalists = finalists._replace(boxes=moved.lerp(finalists.boxes, held_back))
            evidence = self._examine(features, finalists) | dict(fit=fit[:, None])
            logits = self._logits(evidence, finalists.from_base)
            found = Detections(finalists.boxes, logits.gather(1, labels[:, None])[:, 0], labels)
        boxes, logits, labels = voted(found, numbers.nms_iou, numbers.vote_iou)
        logits = logits - numbers.part_penalty * share_in_better(boxes, labels)
        logits = logits.lerp(numbers.scarce_confidence * logits, self.few.scarcity[labels])
        return Detections(boxes, logits.sigmoid(), labels)

    def _logits(self, evidence: Evidence, from_base: Tensor) -> Tensor:
        base, branch = (
            sum(weight * evidence.get(name, 0.0) for name, weight in self.weights[source].items())
            for source in ('base', 'branch')
        )
        return torch.where(from_base[:, None], base, branch)

    def _examine(self, features: Tensor, candidates: Candidates) -> Evidence:
        numbers, boxes = self.numbers, candidates.boxes
        inside = functional.normalize(box_means(features, boxes))
        unclaimed = (1 - candidates.claimed[:, None]).clamp(min=numbers.least_unclaimed)
        evidence: Evidence = dict(
            proposal=candidates.scores.log(), unclaimed=unclaimed.log(), bias=1.0
        )
        if candidates.from_base.any():
            centre = numbers.centring * self.few.centre
            centred, margin = self.templates.centred_cosines(inside, centre)
            ring = ring_means(features, boxes, numbers.ring_reach, numbers.ring_fade)
            contrast = numbers.typical_contrast - (inside * ring).sum(dim=1, keepdim=True)
            evidence.update(
                imprint=candidates.imprint, centred=centred, margin=margin, contrast=contrast
            )
        if self.refiner:
            likeness = self._likeness(inside)
            evidence.update(
                cosine=self.templates.cosines(inside) - self.typical,
                likeness=likeness.clamp(max=numbers.highest_likeness) - 1,
                lead=likeness - likeness.amax(dim=1, keepdim=True),
            )
        return evidence

    def _likeness(self, features: Tensor) -> Tensor:
        return features @ self.directions - self.background @ self.directions
