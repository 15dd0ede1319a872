"""How the new model compares with the old one."""

import random
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ...core.label_selection import select_pseudo_boxes
from ...core.tables import format_table, percent
from ...datasets.readers.annotations import Record
from ...datasets.records import true_corners
from ...evaluation.scoring import Curve, score_detections
from ...inference import Detections, Predictor, detect_once
from .step import Step

MOST_TRAINING_IMAGES = 100
CONFIDENT = 0.3  # From this score on a detection is drawn, and counts for precision and agreement.
COLUMNS = {
    'ap_before': 'AP before',
    'ap_after': 'AP after',
    'ap_on_training_images': 'AP on training images',
    'precision': 'Precision',
    'recall': 'Recall',
    'agreement': 'Agreement',
}


@dataclass
class Comparison:
    """Both models' detections on the validation images, or else on some training images."""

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

    def finish(
        self, new: Predictor
    ) -> tuple[list[Detections], dict[str, Curve], list[dict[str, Any]]]:
        """The new model's detections, its curves, and a row of figures for each class."""
        classes, old = self.step.classes, self.step.base.classes
        after = detect_once(new, self.records, 'Testing the new model')
        curves = score_detections(self.records, after, classes)
        columns = {'agreement': score_detections(self._old_verdicts(), after, classes)}
        if self.step.val:
            before = score_detections(self.records, self.before, classes)
            columns.update(ap_before={n: c for n, c in before.items() if n in old}, ap_after=curves)
        else:
            columns['ap_on_training_images'] = {n: c for n, c in curves.items() if n not in old}
        figures = {
            key: {n: float(c['ap']) for n, c in each.items()} for key, each in columns.items()
        }
        if self.step.val:
            shown = [found.select(found.scores >= CONFIDENT) for found in after]
            figures |= precision_and_recall(score_detections(self.records, shown, classes))
        counts = self.step.data.counts
        rows = [
            dict(
                name=name,
                group='old' if name in old else 'new',
                boxes=counts[name],
                **{key: figures.get(key, {}).get(name) for key in COLUMNS},
            )
            for name in classes
        ]
        return after, curves, rows

    def _old_verdicts(self) -> list[Record]:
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


def precision_and_recall(curves: dict[str, Curve]) -> dict[str, dict[str, float]]:
    """At each curve's end. A class without any detection has no precision."""
    return dict(
        precision={n: float(c['precision'][-1]) for n, c in curves.items() if c['num_dets']},
        recall={n: float(c['recall'][-1]) if c['num_dets'] else 0.0 for n, c in curves.items()},
    )


def group_means(rows: list[dict[str, Any]]) -> dict[str, dict[str, float | None]]:
    """Each column's mean over the old and over the new classes that have a figure."""
    means: dict[str, dict[str, float | None]] = {}
    for group in ('old', 'new'):
        members = [row for row in rows if row['group'] == group]
        figures = {key: [row[key] for row in members if row[key] is not None] for key in COLUMNS}
        means[group] = {key: fmean(values) if values else None for key, values in figures.items()}
    return means


def figure_table(report: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text, without the columns that have no figure."""
    keys = [key for key in COLUMNS if any(row[key] is not None for row in report['classes'])]
    means: list[dict[str, Any]] = [
        dict(mean, name='mean', group=group, boxes='') for group, mean in report['means'].items()
    ]
    rows = [
        [row['name'], row['group'], str(row['boxes']), *(percent(row[key]) for key in keys)]
        for row in [*report['classes'], *means]
    ]
    return ['Class', 'Group', 'Boxes in data', *(COLUMNS[key] for key in keys)], rows


def summary(report: dict[str, Any]) -> str:
    return format_table(*figure_table(report))
