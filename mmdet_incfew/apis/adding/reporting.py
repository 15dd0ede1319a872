"""Writes a finished step's `report.json` and `report.html`."""

import json
import random
from pathlib import Path
from typing import Any

from ...datasets.readers.annotations import Record
from ...inference import Predictor
from ..pictures import Panel, detection_boxes, pseudo_label_panels
from .html_report import render_report
from .output_folder import OutputFolder
from .results import CONFIDENT, Comparison, group_means
from .training import losses

PICTURES = 6
NO_VAL = ' AP on training images is too high, and old classes get none: measure with --val.'


def write_reports(
    out: OutputFolder,
    plan: dict[str, Any],
    comparison: Comparison,
    model: Predictor,
    trained_on: list[Record],
) -> dict[str, Any]:
    """Args:
    plan: What was decided before training, and how long it took.
    """
    step = comparison.step
    after, curves, rows = comparison.finish(model)
    where = f'{len(comparison.records)} {"validation" if step.val else "training"} images'
    report = dict(
        plan,
        classes=rows,
        means=group_means(rows),
        measured=(
            f'On {where}. AP is VOC 11-point at IoU 0.5, in percent; a dash means that there is no '
            "true box to score against. Agreement is the new model's AP with the old model's "
            f'detections of score {CONFIDENT} and up as the truth.'
            + (' Precision and recall are at that score.' if step.val else NO_VAL)
        ),
        pseudo_labels=_count_pseudo_labels(trained_on),
        loss=losses(out.run),
    )
    pairs = []
    for index in random.Random(0).sample(range(len(after)), min(PICTURES, len(after))):
        record = comparison.records[index]
        before_panel, after_panel = (
            Panel(
                record,
                f'{title}: {Path(record["img_path"]).name}',
                detection_boxes(found.select(found.scores >= CONFIDENT), step.classes.names),
            )
            for title, found in (('Before', comparison.before[index]), ('After', after[index]))
        )
        pairs.append((before_panel, after_panel))
    new_curves = {name: curve for name, curve in curves.items() if name in step.taught}
    labelled = pseudo_label_panels(trained_on, step.classes.names, PICTURES, seed=0)
    out.write('report.html', render_report(report, new_curves, labelled, pairs))
    # Last, since it marks the run as finished.
    text = json.dumps(report, indent=1, ensure_ascii=False)
    out.write('report.json', text)
    return json.loads(text)


def _count_pseudo_labels(records: list[Record]) -> dict[str, int] | None:
    if 'dropped_instances' not in records[0]:
        return None
    return dict(
        kept=sum('score' in box for record in records for box in record['instances']),
        dropped=sum(len(record['dropped_instances']) for record in records),
    )
