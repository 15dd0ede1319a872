"""`add` and `improve`: survey the data, write a recipe as a config, train and report."""

import time
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device

from ...branch.names import added_classes, format2_count, named
from ...checkpoint import fit_weights
from ...checkpoint.detector_file import DetectorFile
from ...checkpoint.own_model import build_model
from ...core import ClassList, InputError
from ...core.config_tree import additions, base_detector, nodes_of_type, type_name
from ...core.terminal import printable
from ...inference import Predictor
from ...report.content import Report
from ..survey import UNSPLIT, DataSet, choose_classes, doubts, keep_apart, leave_out_shared
from .branch_recipe import fetch_encoder, grow_model, limit_views, plan_branch
from .paper_recipe import plan_paper
from .reporting import write_reports
from .results import Comparison
from .running import Run, located, print_plan
from .step import Step

SCARCE = 10
FORMAT2_SHOTS = (
    'An earlier version added {}, which can take no more shots. Add all their shots again, to the '
    'checkpoint from before that step.'
)


def teach(run: Run) -> Report:
    with run.opened() as plan:
        step, notes = _survey(run.arguments)
        if resumed := bool(plan):
            assert plan
            if report := run.finished(plan, step.digests()):
                return report
            cfg = Config.fromfile(run.folder.config)
        else:
            cfg, plan = _plan(step, notes, run)
        print_plan(plan, _headline(step, plan['detector']))
        if run.dry_run:
            return plan
        fetch_encoder(step, cfg)
        comparison = Comparison.begin(step, Predictor(step.base))
        if not resumed:
            for note in comparison.known_already():
                plan['notes'].append(note)
                print(printable(note), flush=True)
            deadline = run.deadline if step.new_images and not run.options['no_train'] else None
            if deadline and 'branch' in cfg:
                encoding, reasons = limit_views(cfg, step, deadline - time.monotonic())
                plan['reasons'] += reasons
                deadline -= encoding
            plan['digests'] = step.digests()
            run.begin(step, cfg, plan, deadline)
        trained_on = run.train(cfg, plan)
        return run.end(write_reports(run.folder, plan, comparison, run.vouched, trained_on))


def _headline(step: Step, detector: str) -> str:
    model = f'a {detector} of {len(step.base.classes)} class(es)'
    if step.again:
        return f'Improving {step.again} in {model}.'
    return (
        f'Adding {", ".join([*step.new, *(f"more shots of {n}" for n in step.more)])} to {model}.'
    )


def _to_add(
    base: DetectorFile, data: DataSet, arguments: dict[str, Any]
) -> tuple[ClassList, ClassList, list[str]]:
    """The new classes, those that get more shots, and notes on the choice."""
    takes_more, notes = arguments['no_train'] and arguments['recipe'] == 'auto', []
    chosen, added = choose_classes(data, arguments['classes']), additions(base.model)
    new, more = chosen - base.classes, added_classes(added) & chosen
    outputs = list(added.get('base_classes') or base.classes)
    of_format2 = named(outputs[len(outputs) - format2_count(added) :])
    if takes_more and (fixed := (of_format2 & chosen) - more):
        notes.append(fixed_note := FORMAT2_SHOTS.format(fixed))
        if not new + more:
            raise InputError(fixed_note)
    if not new and not (more and takes_more):
        hint = f' For more shots of {more}, use --no-train with --recipe auto.' if more else ''
        raise InputError(
            f'There is nothing to add: the model already knows {chosen}. `incfew improve` teaches '
            f'classes again.{hint}'
        )
    if arguments['old_data'] and not new:
        raise InputError(
            f'--old-data serves new classes, and this step only gives more shots to {more}. '
            'Leave it out.'
        )
    notes += [] if arguments['classes'] else doubts(data, base.classes, new)
    return new, more if takes_more else ClassList(), notes


def _to_improve(known: ClassList, data: DataSet, wanted: list[str]) -> ClassList:
    if wanted:
        return ClassList(known[known.index(name, "the model's classes")] for name in wanted)
    if not (counts := data.counts):
        raise InputError(
            f'{data.path} has no boxes. Name the classes that it lacks with --classes.'
        )
    if not (again := known & ClassList(counts)):
        raise InputError(
            f'The model has none of the classes in {data.path}: {ClassList(counts)}. Use '
            '`incfew add`, or name the classes that these images lack with --classes.'
        )
    return again


def _survey(arguments: dict[str, Any]) -> tuple[Step, list[str]]:
    base = DetectorFile.open(arguments['checkpoint'], arguments['config'])
    fit_weights(base.checkpoint, build_model(base.model), base.classes)  # Before the long work.
    improves, shots = arguments['recipe'] == 'improve', arguments['shots']
    data = (DataSet.read_or_bare if improves else DataSet.read)(Path(arguments['data']))
    val, old_data, unlabelled = (
        DataSet.read(Path(path), split, key != 'val') if (path := arguments.get(key)) else None
        for key, split in dict(val='val', old_data='train', unlabelled='train').items()
    )
    notes = [note for each in (data, old_data) if each and val and (note := keep_apart(each, val))]
    if unlabelled:
        notes += leave_out_shared(unlabelled, [data, val, old_data])
    new = more = again = ClassList()
    if improves:
        again = _to_improve(base.classes, data, arguments['classes'])
        if unlabelled and not any(data.counts[name] for name in data.classes & again):
            raise InputError(f'To label more images takes some boxes of {again}.')
    else:
        new, more, on_choice = _to_add(base, data, arguments)
        notes += on_choice
    step = Step(base, new, data, val, old_data, shots, arguments['seed'], more, again, unlabelled)
    notes += [note for each in step.sets.values() for note in each.notes]
    if shots:
        unused = sum(len(record['instances']) for record in data.records) - shots * len(step.taught)
        notes.append(f'Using {shots} boxes of each class to add, which leaves out {unused} boxes.')
    elif scarce := [
        name for name, count in step.data.counts.items() if name in new and count < SCARCE
    ]:
        notes.append(f'Under {SCARCE} boxes, so expect weak results for: {", ".join(scarce)}.')
    if val:
        counts = val.counts
        if unseen := [name for name in step.taught if not counts[name]]:
            notes.append(f'The validation set has no box of {", ".join(unseen)}, which gets no AP.')
    if old_data:
        notes.append(f'Using up to {step.old_images} of the old images.')
    return step, list(dict.fromkeys(notes))


def _plan(step: Step, notes: list[str], run: Run) -> tuple[Config, Report]:
    arguments, recipe = run.arguments, run.arguments['recipe']
    if recipe == 'paper':
        plan = plan_paper(step)
    else:
        plan = plan_branch(
            step, recipe, arguments['encoder'], not arguments['no_train'], arguments['thorough']
        )
    if get_device() == 'cuda' and recipe == 'paper':
        plan.config.custom_hooks = [
            *plan.config.get('custom_hooks', ()),
            dict(type='ChannelsLastHook'),
        ]
    plan.config.load_from = located(step.base.checkpoint.path)
    # A step's schedulers are made from the other options.
    run.customise(plan.config, lambda key: not key.startswith('param_scheduler'))
    if config := arguments['config']:
        for labeller in nodes_of_type(plan.config.train_dataloader, 'PseudoLabelDataset'):
            labeller['old_config'] = config
    if 'branch' in plan.config:
        plan.reasons[:0] = grow_model(step, plan.config)
    plan.reasons += run.customise(plan.config)
    return plan.config, dict(
        **({'warning': UNSPLIT} if UNSPLIT in notes else {}),
        arguments=arguments,
        checkpoint=step.base.checkpoint.path,
        detector=type_name(base_detector(step.base.model)),
        old_classes=list(step.base.classes),
        new_classes=list(step.new),
        more_shots=list(step.more),
        improved_classes=list(step.again),
        data=[f'{role.capitalize()}: {data.describe()}' for role, data in step.sets.items()],
        notes=[note for note in notes if note != UNSPLIT],
        recipe=plan.recipe,
        reasons=plan.reasons,
    )
