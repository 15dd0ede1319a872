"""How the new model compares with the old one."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from ...core.label_selection import select_pseudo_boxes
from ...datasets.readers.annotations import Record
from ...datasets.records import true_corners
from ...evaluation.scoring import score_detections
from ...inference import Detections, Predictor, detect_once
from ...report.assessment import Assessment
from ...report.outcomes import CONFIDENT
from .step import Step

MOST_TRAINING_IMAGES = 100
SAME_CLASS, FEWEST_TO_TELL = 0.5, 3  # The share of a class's boxes, and their number.


@dataclass
class Comparison:
    """The old model's detections on the validation images, or else on some training images."""

    step: Step
    records: list[Record]
    before: list[Detections]

    @classmethod
    def begin(cls, step: Step, old: Predictor) -> Comparison:
        """Runs the old model now, so that a bad image shows before training."""
        records = step.val.records if step.val else step.data.records
        if not step.val and len(records) > MOST_TRAINING_IMAGES:
            records = random.Random(0).sample(records, MOST_TRAINING_IMAGES)
        return cls(step, records, detect_once(old, records, 'Testing the old model'))

    def known_already(self) -> Iterator[str]:
        """A note for each new class that the old model finds under another name."""
        old = Assessment(self.records, self.before, self.step.classes)
        for name in (name for name in old.curves if name in self.step.new):
            other, share = old.usual_mistake(old.classes.index(name))
            if share >= SAME_CLASS and old.curves[name]['num_gts'] >= FEWEST_TO_TELL:
                yield (
                    f'The model already finds {share:.0%} of the boxes of {name}, as '
                    f'{old.name(other)}. If they are one class, stop, and use `incfew rename` and '
                    '`incfew improve`.'
                )

    def average_precisions(
        self, found: list[Detections], truth: list[Record] | None = None
    ) -> dict[str, float]:
        curves = score_detections(truth or self.records, found, self.step.classes)
        return {name: float(curve['ap']) for name, curve in curves.items()}

    def old_verdicts(self) -> list[Record]:
        """The old model's confident boxes as if they were true. Those on new objects may go."""
        first_new = len(self.step.base.classes)
        verdicts = []
        for record, found in zip(self.records, self.before, strict=True):
            new_objects = [box for box in record['instances'] if box['bbox_label'] >= first_new]
            sure = found.select(found.scores >= CONFIDENT)
            clear = select_pseudo_boxes(sure.boxes, true_corners(new_objects), 'ciou', 0.5)
            boxes = zip(sure.boxes.tolist(), sure.labels.tolist(), (~clear).tolist(), strict=True)
            instances = [dict(bbox=b, bbox_label=n, ignore_flag=int(i)) for b, n, i in boxes]
            verdicts.append(dict(instances=instances))
        return verdicts
