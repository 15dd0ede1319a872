"""Everything that one model's detections say about a labelled set."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from ..core import ClassList
from ..core.detections import Detections
from ..datasets.readers.annotations import Record
from ..evaluation.coco_metric import coco_figures
from ..evaluation.scoring import Curve, image_results, score_detections
from .outcomes import BACKGROUND, CONFIDENT, Outcome, outcomes_of
from .suspects import find_suspects

Row = dict[str, Any]
SIZES, SIZE_LIMITS = ('small', 'medium', 'large'), (32, 96)  # COCO's, as the root of the area.
COCO_KEYS = dict(AP='coco_ap', AP50='coco_ap50', AP75='coco_ap75')
FIGURES = ('ap50', *COCO_KEYS.values(), 'precision', 'recall', 'best_f1', 'best_threshold')


class Assessment:
    """Records and detections both label by `classes`.

    A class without any true box may just not be labelled here, so it has no false alarms.
    """

    def __init__(
        self, records: Sequence[Record], detections: Sequence[Detections], classes: ClassList
    ) -> None:
        self.records, self.detections, self.classes = records, detections, classes
        self.curves: dict[str, Curve] = score_detections(records, detections, classes)
        self.labelled = {classes.index(name) for name in self.curves}

    @cached_property
    def outcomes(self) -> list[Outcome]:
        images = enumerate(zip(self.records, self.detections, strict=True))
        return [
            each
            for image, (record, found) in images
            for each in outcomes_of(image, record, found)
            if each.true != BACKGROUND or each.found in self.labelled
        ]

    @cached_property
    def pairs(self) -> Counter[tuple[int, int]]:
        """How often a true label met a found one."""
        return Counter((each.true, each.found) for each in self.outcomes)

    @cached_property
    def suspects(self) -> list[Outcome]:
        found = {self.classes.index(name) for name, c in self.curves.items() if c['num_dets']}
        return find_suspects(self.records, self.detections, found)

    def usual_mistake(self, label: int) -> tuple[int, float]:
        """The other class that this one's objects are most often found as, and for what share."""
        wrong = [
            (n, f) for (t, f), n in self.pairs.items() if t == label and f not in (t, BACKGROUND)
        ]
        count, other = max(wrong, default=(0, BACKGROUND))
        return other, count / self.curves[self.classes[label]]['num_gts']

    def rows(self) -> list[Row]:
        """One for each class. A figure that cannot be had is None."""
        coco = coco_figures(image_results(self.records, self.detections), len(self.classes))
        _, all_scores, labels = Detections.joined(self.detections)
        rows = []
        for label, name in enumerate(self.classes):
            scores = all_scores[labels == label].sort(descending=True).values.numpy()
            shown, curve = int((scores >= CONFIDENT).sum()), self.curves.get(name)
            row = dict(name=name, true=0, found=shown, **dict.fromkeys(FIGURES))
            if curve:
                row.update(true=int(curve['num_gts']), ap50=float(curve['ap']), recall=0.0)
                row.update({key: coco[figure][label] for figure, key in COCO_KEYS.items()})
                row.update(_best_f1(curve, scores))
            if curve and shown:
                row.update({key: float(curve[key][shown - 1]) for key in ('precision', 'recall')})
            rows.append(row)
        return rows

    def findings(self) -> dict[str, Any]:
        """The report's entries beside the rows."""
        labels = [
            *sorted({label for pair in self.pairs for label in pair} - {BACKGROUND}),
            BACKGROUND,
        ]
        return dict(
            confusion=dict(
                classes=list(map(self.name, labels)),
                counts=[[self.pairs[true, found] for found in labels] for true in labels],
            ),
            recall_by_size=self._recall_by_size(),
            suspects=[
                dict(
                    image=self.records[each.image]['img_path'],
                    bbox=each.box,
                    labelled=self.name(each.true),
                    found=self.name(each.found),
                    doubt=each.score,
                )
                for each in self.suspects
            ],
        )

    def name(self, label: int) -> str | None:
        return None if label == BACKGROUND else self.classes[label]

    def _recall_by_size(self) -> dict[str, Row]:
        found: dict[str, list[bool]] = {size: [] for size in SIZES}
        for each in self.outcomes:
            if each.true != BACKGROUND:
                found[SIZES[bisect(SIZE_LIMITS, side_of(each.box))]].append(each.true == each.found)
        return {size: dict(true=len(flags), recall=mean(flags)) for size, flags in found.items()}


def side_of(box: Sequence[float]) -> float:
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def mean(values: Iterable[float | None]) -> float | None:
    return fmean(given) if (given := [each for each in values if each is not None]) else None


def _best_f1(curve: Curve, scores: np.ndarray) -> Row:
    precision, recall = curve['precision'], curve['recall']
    if not recall.any():
        return dict(best_f1=0.0)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    f1[:-1][scores[1:] == scores[:-1]] = 0  # No threshold parts equal scores.
    return dict(best_f1=float(f1.max()), best_threshold=float(scores[f1.argmax()]))
