"""A finished step's `report.json` and `report.html`."""

import random
from pathlib import Path
from typing import Any

from ...datasets.readers.annotations import Record
from ...engine.hooks.branch import BEFORE_UNLABELLED
from ...inference import Detections, Predictor, detect_once
from ...report.assessment import Assessment
from ...report.content import MEASURED, Report, report_of
from ...report.outcomes import CONFIDENT
from ...report.page import write_report
from ...report.pictures import Panel, detection_boxes, pseudo_label_panels
from .output_folder import OutputFolder
from .results import Comparison
from .training import losses

PICTURES = 6
AGREEMENT = "Agreement is the new model's AP with the old model's found boxes as the truth."
NO_VAL = 'These are training images, so the figures are too high. Measure with --val.'
PSEUDO_LABELS = "The old model's labels: blue ones are kept, and red ones overlap a true, green box"


def write_reports(
    out: OutputFolder,
    plan: Report,
    comparison: Comparison,
    vouched: Path | None,
    trained_on: list[Record],
) -> Report:
    """Args:
    plan: What was decided before training, and how long it took.
    vouched: The config to read the results with, if not their own.
    """
    step, records, counts = comparison.step, comparison.records, comparison.step.data.counts
    after = detect_once(Predictor(out.model, vouched), records, 'Testing the new model')
    assessment = Assessment(records, after, step.classes)
    aps, old = comparison.average_precisions(after), step.base.classes
    before = comparison.average_precisions(comparison.before) if step.val or step.again else {}
    agreement = comparison.average_precisions(after, comparison.old_verdicts())
    more: dict[str, Any] = dict(
        boxes={name: counts[name] for name in step.classes},
        ap_before={name: ap for name, ap in before.items() if name in old},
        ap_after=aps if step.val else {},
        ap_on_training_images={} if step.val else {n: aps[n] for n in aps if n not in old},
        agreement=agreement,
    )
    notes, labelled = [] if step.val else [NO_VAL], None
    if (teacher := out.run / BEFORE_UNLABELLED).is_file():
        half_way = Predictor(teacher, vouched)
        labelled = half_way.checkpoint.meta['model_labelled']
        notes.append(f'In the unlabelled images it labelled {sum(labelled.values())} boxes.')
        if step.val:
            found = detect_once(half_way, records, 'Testing without the unlabelled images')
            more['ap_without_unlabelled'] = comparison.average_precisions(found)
    taught = step.new or step.taught
    report: Report = dict(
        plan,
        **report_of(assessment, step.classes, dict(old=old - taught, new=taught), more),
        title=f'{"Added" if step.new else "Improved"}: {taught}',
        measured=f'On {len(records)} {"validation" if step.val else "training"} images. '
        f'{MEASURED} {AGREEMENT}',
        model_labelled=labelled,
        pseudo_labels=_count_pseudo_labels(trained_on),
        loss=losses(out.run),
    )
    if gain := _gain(report['means']['new']):
        notes[-1] += gain
    report['summary'][1:1] = notes
    panels = {
        'Detections before and after': _before_and_after(comparison, after),
        PSEUDO_LABELS: pseudo_label_panels(trained_on, step.classes.names, PICTURES, seed=0),
    }
    return write_report(out, report, assessment, panels)


def _gain(means: dict[str, Any]) -> str:
    if (without := means.get('ap_without_unlabelled')) is None:
        return ''
    return f' That took the mean AP50 from {100 * without:.1f} to {100 * means["ap50"]:.1f}.'


def _before_and_after(comparison: Comparison, after: list[Detections]) -> list[Panel]:
    names, records = comparison.step.classes.names, comparison.records
    return [
        Panel(
            records[at],
            f'{title}: {Path(records[at]["img_path"]).name}',
            detection_boxes(found.select(found.scores >= CONFIDENT), names),
        )
        for at in random.Random(0).sample(range(len(after)), min(PICTURES, len(after)))
        for title, found in (('Before', comparison.before[at]), ('After', after[at]))
    ]


def _count_pseudo_labels(records: list[Record]) -> dict[str, int] | None:
    if 'dropped_instances' not in records[0]:
        return None
    return dict(
        kept=sum('score' in box for record in records for box in record['instances']),
        dropped=sum(len(record['dropped_instances']) for record in records),
    )
