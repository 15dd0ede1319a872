"""`distil`: a grown model teaches a plain MMDetection one."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ...branch.editing import base_of
from ...checkpoint import fit_weights
from ...checkpoint.class_layouts import HEADS, heads_that_cannot_grow
from ...checkpoint.detector_file import DetectorFile
from ...core import InputError
from ...core.config_tree import type_name
from ...core.terminal import printable
from ...datasets.readers.annotations import Record
from ...inference import Detections, Predictor, detect_once
from ...inference.cache_keys import content_key
from ...report.assessment import Assessment
from ...report.content import MEASURED, Report, against, report_of
from ...report.outcomes import CONFIDENT
from ...report.page import write_report
from ..commands import Location
from ..survey import DataSet, keep_apart, leave_out_shared
from .running import Run, located, print_plan
from .step import Step
from .student_recipe import UNSURE, plan_student
from .training import losses

FEWEST_BOXES = 20  # Of a class, for the student to keep or learn it.
CHECKED_SHARE, MOST_CHECKED = 0.05, 200  # Images that are held back, for a run without `val`.


def distil(
    checkpoint: Location,
    images: Location | Sequence[Location],
    out: Location,
    *,
    data: Location | None = None,
    val: Location | None = None,
    student: Location | None = None,
    seed: int = 0,
    config: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    max_minutes: float | None = None,
    device: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Report:
    """Trains a stock model with all the classes of `checkpoint`, which labels the images.

    Args:
        images: Photos, or folders of them, that show old and new classes.
        data: Labelled images to learn from too. For their classes, these labels win.
        student: The stock checkpoint to start from. Defaults to the teacher's own base.

    The other arguments and the result are those of `add_classes`.
    """
    places = list(map(located, [images] if isinstance(images, str | Path) else images))
    paths = dict(checkpoint=checkpoint, data=data, val=val, student=student, config=config)
    options = dict(images=places, seed=seed)
    run = Run(out, paths, options, cfg_options, resume, overwrite, max_minutes, device, dry_run)
    with run.opened() as plan:
        teacher = DetectorFile.open(run.arguments['checkpoint'], config)
        step, checked, notes = _survey(teacher, run.arguments)
        sets = [each for each in (step.data, step.old_data) if each]
        digests = dict(step.digests(), teacher=content_key([], teacher.checkpoint.weights))
        if resumed := bool(plan):
            assert plan
            if report := run.finished(plan, digests):
                return report
            cfg = Config.fromfile(run.folder.config)
        else:
            cfg, plan = _plan(step, teacher, sets, run)
            plan.update(notes=notes, digests=digests)
        print_plan(plan, f'Teaching {len(step.classes)} classes to a {plan["detector"]}.')
        if dry_run:
            return plan
        before = detect_once(Predictor(teacher), checked, 'Testing the teacher')
        if not resumed:
            if warning := _too_few(teacher, step, sets):
                plan['warning'] = warning
                print(printable(warning), flush=True)
            run.begin(step, cfg, plan, run.deadline)
        run.train(cfg, plan)
        return run.end(_report(run, plan, step, checked, before))


def _survey(
    teacher: DetectorFile, arguments: dict[str, Any]
) -> tuple[Step, list[Record], list[str]]:
    """The step's `data` are the photos, and its `old_data` the labelled images."""
    start = base_of(DetectorFile.open(arguments['student']) if arguments['student'] else teacher)
    photos = DataSet.of_photos(list(map(Path, arguments['images'])))
    data, val = (
        DataSet.read(Path(arguments[key]), split) if arguments[key] else None
        for key, split in dict(data='train', val='val').items()
    )
    notes = [note] if data and val and (note := keep_apart(data, val)) else []
    notes += leave_out_shared(photos, [data, val], may_empty=bool(data))
    count = min(max(round(CHECKED_SHARE * len(photos.records)), 1), MOST_CHECKED)
    if val:
        checked = val.records
    elif len(photos.records) > count:
        checked = random.Random(0).sample(photos.records, count)
        photos.drop({record['img_path'] for record in checked})
    else:
        checked = photos.records or (data.records if data else [])
    first, second = (photos, data) if photos.records or not data else (data, None)
    new = teacher.classes - start.classes
    step = Step(start, new, first, val, second, None, arguments['seed'], only=teacher.classes)
    if (stuck := heads_that_cannot_grow(step.network)) or not step.predictors:
        raise InputError(
            f'A {" or ".join(stuck) or type_name(start.model)} cannot take more classes. Name '
            f'another model with --student. These heads can: {", ".join(HEADS)}.'
        )
    fit_weights(start.checkpoint, step.network, start.classes)
    return step, checked, notes + [note for each in step.sets.values() for note in each.notes]


def _plan(
    step: Step, teacher: DetectorFile, sets: list[DataSet], run: Run
) -> tuple[Config, Report]:
    source = dict(old_model=located(teacher.checkpoint.path), old_config=run.arguments['config'])
    plan = plan_student(step, source, sets)
    plan.config.load_from = located(step.base.checkpoint.path)
    plan.reasons += run.customise(plan.config)
    return plan.config, dict(
        arguments=run.arguments,
        checkpoint=teacher.checkpoint.path,
        detector=type_name(step.base.model),
        data=[each.describe() for each in step.sets.values()],
        recipe=plan.recipe,
        reasons=plan.reasons,
    )


def _too_few(teacher: DetectorFile, step: Step, sets: list[DataSet]) -> str | None:
    """It labels as the training set does, which then finds these boxes in the cache."""
    labeller, counts = Predictor(teacher, score_thr=UNSURE, nms_iou=0.45), Counter[str]()
    for each in sets:
        _, scores, labels = Detections.joined(detect_once(labeller, each.records, 'Labelling'))
        found = Counter(step.classes[label] for label in labels[scores >= CONFIDENT].tolist())
        counts += Counter({**found, **each.counts})
    if not (few := [f'{n} ({counts[n]})' for n in step.classes if counts[n] < FEWEST_BOXES]):
        return None
    return (
        f'The images hold too few boxes of {", ".join(few)}: under {FEWEST_BOXES}, the student '
        'may forget a class, or not learn it. Add images of these.'
    )


def _report(
    run: Run, plan: Report, step: Step, records: list[Record], of_teacher: list[Detections]
) -> Report:
    found = detect_once(Predictor(run.folder.model, run.vouched), records, 'Testing the student')
    more = {}
    if step.val:
        where = 'validation images. The other model is the teacher'
        more = against(Assessment(records, of_teacher, step.classes), step.classes)
    else:
        where = "of the photos, with the teacher's boxes as the truth"
        records = [_as_truth(*pair) for pair in zip(records, of_teacher, strict=True)]
    assessment = Assessment(records, found, step.classes)
    groups = dict(old=step.classes - step.new, new=step.new, all=step.classes)
    report = dict(
        plan,
        **report_of(assessment, step.classes, groups, more),
        title=f'A {plan["detector"]} beside its teacher',
        measured=f'On {len(records)} {where}. {MEASURED}',
        loss=losses(run.folder.run),
    )
    return write_report(run.folder, report, assessment, {})


def _as_truth(record: Record, found: Detections) -> Record:
    rows = zip(*(each.tolist() for each in found.select(found.scores >= UNSURE)), strict=True)
    boxes = [dict(bbox=b, bbox_label=n, ignore_flag=int(s < CONFIDENT)) for b, s, n in rows]
    return dict(record, instances=boxes)
