"""Checks a detector's candidates against class templates, on any feature map.

Maps are (D, h, w), cover the whole image and have cells of about unit length. Boxes are in shares
of the image's sides.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from .box_pooling import box_means, ring_means
from .box_refiner import BoxRefiner, Scene
from .detections import Detections, share_in_better, voted
from .evidence import Evidence, Trust, scarcity
from .few_shots import FewShots
from .templates import ClassTemplates, mean_product

SHRINKAGE = 0.5  # Added to the covariance's diagonal, in units of its mean.
RANDOM_NEGATIVES = 8
NEGATIVE_IOU = 0.3
CENTRING = 0.7  # A few images' background also holds their classes' surroundings, which help.
HIGHEST_LIKENESS = 1.2  # Past a typical example, more likeness is no more evidence.
TYPICAL_CONTRAST = 0.6
FINALISTS, HOPELESS = 300, -6.0  # The most boxes that are refined, and the least logit.
PART_PENALTY = 2.0
# With few examples, a box makes only this share of its move, and a logit counts this much.
SCARCE_SHIFT, SCARCE_CONFIDENCE = 0.6, 0.75


class Example(NamedTuple):
    """One training image.

    Attributes:
        boxes, labels: True objects of the verifier's classes.
        ignored: Boxes that are neither examples nor background.
        others: Boxes of other things that a detector might take for these classes.
        roi_features: The base's own (N, R) features of `boxes`. R is 0 without a RoI head.
        roi_background: (R,) their mean over the base's proposals.
    """

    features: Tensor
    boxes: Tensor
    labels: Tensor
    ignored: Tensor
    others: Tensor
    roi_features: Tensor
    roi_background: Tensor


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


class Verifier(nn.Module):
    """The templates of one step's classes, and what turns them into boxes and probabilities.

    Args:
        trains: Whether it also has discriminants and a box refiner.

    Attributes:
        background: The mean feature of boxes on other things.
        directions: (D, C) linear discriminants, scaled to 0 at `background` and 1 at an example.
        typical: (C,) cosines to expect between an unseen example and its template.
    """

    background: Tensor
    directions: Tensor
    typical: Tensor

    def __init__(
        self, num_classes: int, width: int, roi_width: int, trust: Trust, trains: bool = True
    ) -> None:
        super().__init__()
        self.trust = trust
        self.templates = ClassTemplates(num_classes, width)
        self.few = FewShots(num_classes, width, roi_width)
        self.refiner = BoxRefiner(width) if trains else None
        self.register_buffer('background', torch.zeros(width))
        self.register_buffer('directions', torch.zeros(width, num_classes))
        self.register_buffer('typical', torch.zeros(num_classes))

    @property
    def fitted(self) -> bool:
        return bool(self.templates.counts.any())

    @torch.no_grad()
    def fit(self, examples: Sequence[Example], counts: Sequence[int]) -> None:
        """Every class must have a box. Draws from torch's global generator.

        Args:
            counts: Each class's boxes in all the training data.
        """
        positives, labels, negatives = self.add_shots(examples)
        if not self.refiner:
            self.few.scarcity.fill_(1)
            return
        self.few.scarcity.copy_(scarcity(torch.tensor(counts)))
        covariance = torch.cov(torch.cat([positives, negatives]).T, correction=0)
        covariance.diagonal().add_(SHRINKAGE * covariance.diagonal().mean() + 1e-8)
        root = torch.linalg.cholesky(covariance)
        offsets = positives - self.background
        whitened = torch.linalg.solve_triangular(root, offsets.T, upper=False).T
        self.directions.copy_(
            torch.cholesky_solve((self.templates.means - self.background).T, root)
        )
        for label, mean in enumerate(self.templates.means):
            self.directions[:, label] /= _mean_product(whitened[labels == label])
            self.typical[label] = _mean_product(positives[labels == label]) / mean.norm()
        self.refiner.fit([self._scene(*each[:3]) for each in examples if len(each.boxes)])

    @torch.no_grad()
    def add_shots(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor]:
        """Takes the examples into the templates. Returns their features, labels and negatives."""
        positives = torch.cat([_unit_means(each.features, each.boxes) for each in examples])
        negatives = torch.cat([_unit_means(each.features, _negatives(each)) for each in examples])
        labels = torch.cat([each.labels for each in examples])
        share = len(labels) / (len(labels) + int(self.templates.counts.sum()))
        if not (self.fitted and self.refiner):  # The discriminants are measured from it.
            self.background.lerp_(negatives.sum(dim=0) / max(len(negatives), 1), share)
        self.few.centre.copy_(self.background)
        self.few.roi_background.lerp_(
            torch.stack([each.roi_background for each in examples]).mean(dim=0), share
        )
        self.templates.add(positives, labels)
        roi_features = torch.cat([each.roi_features for each in examples])
        self.few.imprinted.add(functional.normalize(roi_features), labels)
        return positives, labels, negatives

    def forward(self, features: Tensor, candidates: Candidates) -> Detections:
        """The boxes and probabilities that the candidates become."""
        logits = self.trust.logits(self._examine(features, candidates), candidates.from_base)
        best, places = logits.flatten().topk(min(FINALISTS, logits.numel()))
        places = places[best > HOPELESS]
        rows, labels = places // logits.size(1), places % logits.size(1)
        finalists = Candidates(*(column[rows] for column in candidates))
        found = Detections(finalists.boxes, logits[rows, labels], labels)
        if not len(labels):
            return found
        if self.refiner:
            boxes, evidence = self.refine(features, finalists, labels)
            logits = self.trust.logits(evidence, finalists.from_base)
            found = Detections(boxes, logits.gather(1, labels[:, None])[:, 0], labels)
        boxes, logits, labels = voted(found)
        logits = logits - PART_PENALTY * share_in_better(boxes, labels)
        logits = logits.lerp(SCARCE_CONFIDENCE * logits, self.few.scarcity[labels])
        return Detections(boxes, logits.sigmoid(), labels)

    def refine(
        self, features: Tensor, candidates: Candidates, labels: Tensor
    ) -> tuple[Tensor, Evidence]:
        """The boxes moved to fit objects of these classes, and the evidence there."""
        assert self.refiner
        moved, fit = self.refiner(self._scene(features, candidates.boxes, labels))
        boxes = moved.lerp(candidates.boxes, (1 - SCARCE_SHIFT) * self.few.scarcity[labels, None])
        evidence = self._examine(features, candidates._replace(boxes=boxes))
        return boxes, evidence._replace(fit=fit[:, None])

    def _examine(self, features: Tensor, candidates: Candidates) -> Evidence:
        inside = _unit_means(features, candidates.boxes)
        evidence = Evidence(
            proposal=candidates.scores.log(),
            unclaimed=(1 - candidates.claimed[:, None]).clamp(min=0.02).log(),
            bias=1.0,
        )
        if candidates.from_base.any():  # A branch's boxes gain nothing from these.
            centred, margin = self.templates.centred_cosines(inside, CENTRING * self.few.centre)
            around = (inside * ring_means(features, candidates.boxes)).sum(dim=1, keepdim=True)
            evidence = evidence._replace(
                imprint=candidates.imprint,
                centred=centred,
                margin=margin,
                contrast=TYPICAL_CONTRAST - around,
            )
        if not self.refiner:
            return evidence
        likeness = self._likeness(inside)
        return evidence._replace(
            cosine=self.templates.cosines(inside) - self.typical,
            likeness=likeness.clamp(max=HIGHEST_LIKENESS) - 1,
            lead=likeness - likeness.amax(dim=1, keepdim=True),
        )

    def _likeness(self, features: Tensor) -> Tensor:
        return features @ self.directions - self.background @ self.directions

    def _scene(self, features: Tensor, boxes: Tensor, labels: Tensor) -> Scene:
        likeness = self._likeness(features.float().permute(1, 2, 0)).permute(2, 0, 1)
        return Scene(features, likeness, boxes, labels)


def share_centres(verifiers: Sequence[Verifier]) -> None:
    """Gives steps of few shots the centre that they would have had as one step."""
    sharing = [each for each in verifiers if each.few.scarcity.any()]
    total = sum(each.templates.counts.sum() for each in sharing)
    centre = sum(each.background * each.templates.counts.sum() / total for each in sharing)
    for each in sharing:
        each.few.centre.copy_(torch.as_tensor(centre))


def _unit_means(features: Tensor, boxes: Tensor) -> Tensor:
    return functional.normalize(box_means(features.float(), boxes))


def _negatives(example: Example) -> Tensor:
    centres, sides = torch.rand(2, RANDOM_NEGATIVES, 2, device=example.boxes.device)
    halves = 0.05 + 0.3 * sides
    drawn = torch.cat([centres - halves, centres + halves], dim=1).clamp(0, 1)
    boxes = torch.cat([example.others, drawn])
    overlaps = box_iou(boxes, torch.cat([example.boxes, example.ignored]))
    return boxes[(overlaps < NEGATIVE_IOU).all(dim=1)]


def _mean_product(rows: Tensor) -> Tensor:
    return mean_product(rows.mean(dim=0).square().sum(), rows.square().sum(dim=1).mean(), len(rows))
