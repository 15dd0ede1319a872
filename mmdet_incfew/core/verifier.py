"""Checks a detector's candidates against class templates, on any feature map.

Maps are (D, h, w), cover the whole image and have cells of about unit length. Boxes are in shares
of the image's sides.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, box_area, box_iou

from .box_pooling import box_means
from .box_refiner import BoxRefiner, Scene
from .templates import ClassTemplates

SHRINKAGE = 0.5  # Added to the covariance's diagonal, in units of its mean.
RANDOM_NEGATIVES = 8
NEGATIVE_IOU = 0.3
HIGHEST_LIKENESS = 1.2  # Past a typical example, more likeness is no more evidence.
PART_PENALTY = 0.5
SURE, SAME_OBJECT_IOU = 0.5, 0.5


class Example(NamedTuple):
    """One training image.

    Attributes:
        boxes, labels: True objects of the verifier's classes.
        ignored: Boxes that are neither examples nor background.
        others: Boxes of other things that a detector might take for these classes.
    """

    features: Tensor
    boxes: Tensor
    labels: Tensor
    ignored: Tensor
    others: Tensor


class Evidence(NamedTuple):
    """What speaks for a candidate: (N,) values that are near 0 for a sure one, or their weights."""

    proposal: Tensor | float
    cosine: Tensor | float
    likeness: Tensor | float
    lead: Tensor | float
    fit: Tensor | float


class Verifier(nn.Module):
    """The templates of one step's classes, and what turns them into boxes and probabilities.

    Args:
        weights, bias: Make a logit of the evidence.

    Attributes:
        background: The mean feature of boxes on other things.
        directions: (D, C) linear discriminants, scaled to 0 at `background` and 1 at an example.
        typical: (C,) cosines to expect between an unseen example and its template.
    """

    background: Tensor
    directions: Tensor
    typical: Tensor

    def __init__(self, num_classes: int, width: int, weights: Evidence, bias: float) -> None:
        super().__init__()
        self.weights, self.bias = weights, bias
        self.templates = ClassTemplates(num_classes, width)
        self.refiner = BoxRefiner(width)
        self.register_buffer('background', torch.zeros(width))
        self.register_buffer('directions', torch.zeros(width, num_classes))
        self.register_buffer('typical', torch.zeros(num_classes))

    @property
    def fitted(self) -> bool:
        return bool(self.templates.counts.any())

    @torch.no_grad()
    def fit(self, examples: Sequence[Example]) -> None:
        """Every class must have a box. Draws from torch's global generator."""
        positives = torch.cat([_unit_means(each.features, each.boxes) for each in examples])
        negatives = torch.cat([_unit_means(each.features, _negatives(each)) for each in examples])
        labels = torch.cat([each.labels for each in examples])
        self.templates.fit(positives, labels)
        self.background.copy_(negatives.sum(dim=0) / max(len(negatives), 1))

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

    def forward(
        self, features: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor, nms_iou: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes, probabilities and labels that N candidates become. N must not be 0."""
        boxes, evidence = self.examine(features, boxes, scores, labels)
        logits = torch.stack([*map(torch.mul, evidence, self.weights)]).sum(dim=0) + self.bias
        keep = batched_nms(boxes, logits, labels, nms_iou)
        boxes, logits, labels = boxes[keep], logits[keep], labels[keep]
        return boxes, logits.sigmoid() * (1 - PART_PENALTY * share_in_better(boxes, labels)), labels

    def examine(
        self, features: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor
    ) -> tuple[Tensor, Evidence]:
        """The refined boxes, and the evidence for each."""
        boxes, fit = self.refiner(self._scene(features, boxes, labels))
        means, rows = _unit_means(features, boxes), torch.arange(len(boxes), device=boxes.device)
        likeness = self._likeness(means)
        return boxes, Evidence(
            proposal=scores.log(),
            cosine=(self.templates.cosines(means) - self.typical)[rows, labels],
            likeness=likeness[rows, labels].clamp(max=HIGHEST_LIKENESS) - 1,
            lead=likeness[rows, labels] - likeness.amax(dim=1),
            fit=fit,
        )

    def _likeness(self, features: Tensor) -> Tensor:
        return (features - self.background) @ self.directions

    def _scene(self, features: Tensor, boxes: Tensor, labels: Tensor) -> Scene:
        likeness = self._likeness(features.float().permute(1, 2, 0)).permute(2, 0, 1)
        return Scene(features, likeness, boxes, labels)


def share_in_better(boxes: Tensor, labels: Tensor) -> Tensor:
    """For boxes sorted best first: the largest share of each inside a better one of its class."""
    low = torch.maximum(boxes[:, None, :2], boxes[:, :2])
    high = torch.minimum(boxes[:, None, 2:], boxes[:, 2:])
    shares = (high - low).clamp(min=0).prod(dim=2) / box_area(boxes)[:, None].clamp(min=1e-12)
    return (shares * (labels[:, None] == labels)).tril(-1).amax(dim=1)


def overruled(boxes: Tensor, scores: Tensor, new_boxes: Tensor, new_scores: Tensor) -> Tensor:
    """Older classes' scores, lowered where a sure box of a new class is on the same object."""
    rivals = (box_iou(boxes, new_boxes) > SAME_OBJECT_IOU) * (new_scores > SURE) * new_scores
    return scores * (1 - functional.pad(rivals, (0, 1)).amax(dim=1))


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
    """The dot product to expect between two different examples, from (K, D) of them.

    A row's product with itself would flatter a few shots. One made-up pair, half alike, keeps the
    answer defined for a single shot.
    """
    count, squares = len(rows), rows.square().sum()
    pairs = rows.sum(dim=0).square().sum() - squares
    return ((pairs.clamp(min=0) + squares / count) / (count * (count - 1) + 2)).clamp(min=1e-8)
