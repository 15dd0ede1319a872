"""A step that adds no box. It lowers the score of those that look like known false alarms."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.detections import Detections
from .boxes import area, box_means, pairwise_iou, shared_area
from .fit import RIGHT_IOU
from .loss import PADDING, Truth
from .settings import ReviewSettings

FALSE_FROM = 0.1  # A weaker box is no alarm.
STRAY_SHARE = 0.3  # A box with more of itself on a true one is badly placed, not false.


class Seen(NamedTuple):
    """(B, n, n, D) maps, and the boxes so far: in shares of the sides, and with -1 for the label
    of a class that is not reviewed."""

    maps: Tensor
    found: Detections


class Review(nn.Module):
    """Attributes:
    alarms, hits: (C, M, D) features of false and of true boxes. Unused rows are 0.
    centre: The mean feature of the images, from which likeness is judged.
    """

    alarms: Tensor
    hits: Tensor
    centre: Tensor

    def __init__(self, settings: ReviewSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.look.template_width
        for name in ('alarms', 'hits'):
            self.register_buffer(name, torch.zeros(len(settings.classes), settings.examples, width))
        self.register_buffer('centre', torch.zeros(width))

    def forward(self, seen: Seen) -> Tensor:
        """(B, N) scores. A box that is like no false alarm keeps its own exactly."""
        settings, (boxes, scores, labels) = self.settings, seen.found
        features = self._centred(self._features(seen.maps, boxes))
        own = labels.relu()[..., None, None].expand(-1, -1, 1, settings.examples)
        alarms, hits = (
            (features @ each.flatten(0, 1).T).unflatten(2, each.shape[:2]).gather(2, own)[:, :, 0]
            for each in (self.alarms, self.hits)
        )
        nearest = alarms.topk(settings.neighbours).values
        likeness = nearest.mean(dim=2).maximum(nearest[..., 0] - settings.lone_gap)
        doubt = settings.steepness * (likeness - hits.amax(dim=2).clamp(min=settings.near))
        odds = scores * (-doubt).exp()
        lowered = (doubt > 0) & (labels >= 0) & (scores > 0)
        return torch.where(lowered, odds / (odds + 1 - scores), scores)

    def _features(self, maps: Tensor, boxes: Tensor) -> Tensor:
        return functional.normalize(box_means(maps[..., : len(self.centre)], boxes), dim=2)

    def _centred(self, features: Tensor) -> Tensor:
        return functional.normalize(features - self.centre, dim=-1)

    def fit(self, images: Iterable[tuple[Seen, Truth]]) -> None:
        """Keeps the surest false alarms, and the true boxes that are most like them."""
        alarms, hits, wholes = [], [], []
        for (maps, (boxes, scores, labels)), truth in images:
            # An ignored box may be of any class.
            may_be = (labels[..., None] == truth.labels[:, None]) | (truth.labels < PADDING)
            inside = shared_area(boxes[:, :, None], truth.boxes[:, None]) / area(boxes)[..., None]
            touches = (inside > STRAY_SHARE) | (pairwise_iou(boxes, truth.boxes) > RIGHT_IOU / 2)
            false = (labels >= 0) & (scores >= FALSE_FROM) & ~(may_be & touches).any(dim=2)
            alarms.append([each[false] for each in (self._features(maps, boxes), labels, scores)])
            true = truth.labels >= 0
            hits.append([each[true] for each in (self._features(maps, truth.boxes), truth.labels)])
            wholes.append(self._features(maps, boxes.new_tensor([[[0, 0, 1, 1]]]))[0])
        self.centre.copy_(torch.cat(wholes).mean(dim=0))
        false, false_labels, scores = map(torch.cat, zip(*alarms, strict=True))
        true, true_labels = map(torch.cat, zip(*hits, strict=True))
        for label in range(len(self.alarms)):
            own = false_labels == label
            _keep_best(self.alarms[label], self._centred(false[own]), scores[own])
            candidates = self._centred(true[true_labels == label])
            _keep_best(
                self.hits[label], candidates, (candidates @ self.alarms[label].T).amax(dim=1)
            )


def _keep_best(rows: Tensor, features: Tensor, merits: Tensor) -> None:
    best = merits.argsort(descending=True, stable=True)[: len(rows)]
    rows[: len(best)] = features[best]
