import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

from ...checkpoint import checkpoint_path, fit_weights
from ...checkpoint.detector_file import DetectorFile
from ...checkpoint.own_model import build_model
from ...core import ClassList, InputError
from ...core.config_tree import additions, base_detector, nodes_of_type, type_name
from ...core.errors import check_choice
from ...core.terminal import printable
from ...datasets.records import records_of
from ...engine.resolve_branch import added_classes, format2_count
from ...inference import Predictor
from ...upstream.device_choice import using_device
from ...upstream.global_state import callers_state_kept
from .branch_recipe import fetch_encoder, grow_model, limit_views, plan_branch
from .output_folder import BY_THE_RUNNER, TRAINING_STATE, OutputFolder
from .paper_recipe import plan_paper
from .reporting import write_reports
from .results import Comparison, summary
from .step import Step
from .survey import UNSPLIT, DataSet, choose_classes, doubts, keep_apart
from .training import fit_to_deadline, train

Location = str | Path
Report = dict[str, Any]
SCARCE = 10
FORMAT2_SHOTS = (
    'An earlier version added {}, which can take no more shots. Add all their shots again, to the '
    'checkpoint from before that step.'
)


def add_classes(
    checkpoint: Location,
    data: Location,
    out: Location,
    *,
    val: Location | None = None,
    classes: Sequence[str] | str | None = None,
    shots: int | None = None,
    recipe: Literal['auto', 'paper', 'frozen'] = 'auto',
    encoder: Location | None = None,
    no_train: bool = False,
    old_data: Location | None = None,
    seed: int = 0,
    config: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    max_minutes: float | None = None,
    device: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Report:
    """Teaches a trained detector the classes in `data` that it lacks.

    Args:
        checkpoint: An mmdet checkpoint, or an earlier result's `model.pth`.
        data: Labels with their images, in any of our formats. Old classes need not be labelled.
        out: Gets `model.pth`, `config.py`, `report.json` and `report.html`.
        val: Labelled images to measure AP on. Nothing is fitted to them.
        classes: Add only these.
        shots: Use exactly this many boxes of each new class, drawn from `seed`.
        recipe: 'auto' adds a step to the frozen model; 'frozen' also keeps every old score
            exactly as it is; 'paper' is the published method.
        encoder: Whose maps the step reads: 'own', a timm model's name or a file of its weights.
            Defaults to DINOv2-S.
        no_train: Build templates only, in seconds. With 'auto', the boxes of classes that earlier
            steps added improve their templates.
        old_data: Images of the old classes, labelled or not, that hold no new class.
        config: The checkpoint's mmdet config, if it holds none.
        resume: Finish the run in `out`, or start it if there is none.
        overwrite: Replace the result in `out`.
        max_minutes: Shorten training so that the call takes about this long.
        device: 'cpu', 'cuda' or 'cuda:N'. Defaults to the GPU, if there is one.
        cfg_options: Dotted keys to change in the config, as `--cfg-options` has them.
        dry_run: Print the plan and return it, without training or writing.

    Returns:
        The content of `report.json`.

    Raises:
        InputError: On bad input, before training starts.
    """
    start = time.monotonic()
    check_choice('recipe', recipe, ('auto', 'paper', 'frozen'))
    for name, number in (('shots', shots), ('max_minutes', max_minutes)):
        if number is not None and not number > 0:
            raise InputError(f'{name} must be positive, not {number}.')
    if encoder and recipe == 'paper':
        raise InputError('The papers use no encoder. Leave out --encoder, or use --recipe auto.')
    if no_train and recipe == 'paper':
        raise InputError('The papers train. Leave out --no-train, or use --recipe auto.')
    if not 0 <= seed < 2**32:
        raise InputError(f'The seed must be from 0 to {2**32 - 1}, not {seed}.')
    paths = dict(checkpoint=checkpoint, data=data, val=val, old_data=old_data, config=config)
    located = {name: _located(path) for name, path in paths.items() if path}
    wanted = list(ClassList(classes or ()))
    arguments = dict.fromkeys(paths) | located
    arguments |= dict(classes=wanted, shots=shots, recipe=recipe, seed=seed, no_train=no_train)
    arguments |= dict(encoder=encoder and str(encoder), cfg_options=dict(cfg_options or {}))

    folder = OutputFolder(out)
    with nullcontext() if dry_run else folder.writing(), using_device(device), callers_state_kept():
        plan = folder.saved_plan(arguments) if resume and not dry_run else None
        if not plan and not dry_run:
            inputs = [checkpoint_path(located['checkpoint']), *located.values(), str(encoder)]
            # A run that died before it had a config has nothing worth keeping.
            folder.check_start(
                list(map(Path, inputs)), overwrite or (resume and not folder.finished_report())
            )
        init_default_scope('mmdet')
        # We print a summary of our own in place of mmengine's log.
        MMLogger.get_instance(f'incfew {start}', log_level='ERROR')
        step, notes = _survey(located, wanted, shots, seed, no_train and recipe == 'auto')
        resumed = bool(plan)
        if plan:
            folder.check_resume(plan, step.digests())
            if finished := folder.finished_report():
                print(printable(f'The run in {folder.path} is already finished.'))
                return finished
            cfg = Config.fromfile(folder.config)
        else:
            cfg, plan = _plan(step, recipe, notes, arguments)
        _print_plan(plan)
        if dry_run:
            return plan
        fetch_encoder(step, cfg)
        comparison = Comparison.begin(step, Predictor(step.base))
        if not resumed:
            _begin(folder, step, cfg, plan, max_minutes and start + 60 * max_minutes)
        folder.claim(BY_THE_RUNNER)
        runner = train(cfg, folder.run)
        # A config that the user vouched for may name what a checkpoint's own may not.
        vouched = folder.config if config else None
        DetectorFile.open(folder.run, vouched).save(folder.model, folder.replacing)
        plan['seconds'] = time.monotonic() - start
        trained_on = list(records_of(runner.train_dataloader.dataset))
        report = write_reports(
            folder, plan, comparison, Predictor(folder.model, vouched), trained_on
        )
        folder.remove(TRAINING_STATE)
    lines = ['', report.get('warning'), summary(report), report['measured'], '']
    lines += [f'Model:  {folder.model}', f'Report: {folder.path / "report.html"}']
    print(printable('\n'.join(line for line in lines if line is not None)))
    return report


def _located(path: Location) -> str:
    return str(path) if '://' in str(path) else str(Path(path).expanduser().absolute())


def _survey(
    paths: dict[str, str], wanted: list[str], shots: int | None, seed: int, takes_more: bool
) -> tuple[Step, list[str]]:
    base = DetectorFile.open(paths['checkpoint'], paths.get('config'))
    fit_weights(base.checkpoint, build_model(base.model), base.classes)  # Before the long work.
    data = DataSet.read(Path(paths['data']))
    val = DataSet.read(Path(paths['val']), 'val') if 'val' in paths else None
    old_data = DataSet.read(Path(paths['old_data']), 'train', True) if 'old_data' in paths else None
    notes = [note for each in (data, old_data) if each and val and (note := keep_apart(each, val))]
    chosen, added = choose_classes(data, wanted), additions(base.model)
    new, more = chosen - base.classes, added_classes(added) & chosen
    stock = len(base.classes) - len(added_classes(added)) - format2_count(added)
    if takes_more and (fixed := (ClassList(base.classes.names[stock:]) & chosen) - more):
        notes.append(fixed_note := FORMAT2_SHOTS.format(fixed))
        if not new + more:
            raise InputError(fixed_note)
    if not new and not (more and takes_more):
        hint = f' For more shots of {more}, use --no-train with --recipe auto.' if more else ''
        raise InputError(f'There is nothing to add: the model already knows {chosen}.{hint}')
    if old_data and not new:
        raise InputError(
            f'--old-data serves new classes, and this step only gives more shots to {more}. '
            'Leave it out.'
        )
    notes += [] if wanted else doubts(data, base.classes, new)
    step = Step(base, new, data, val, old_data, shots, seed, more if takes_more else ClassList())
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


def _plan(
    step: Step, recipe: str, notes: list[str], arguments: dict[str, Any]
) -> tuple[Config, Report]:
    if recipe == 'paper':
        plan = plan_paper(step)
    else:
        plan = plan_branch(step, recipe, arguments['encoder'], not arguments['no_train'])
    if get_device() == 'cuda' and recipe == 'paper':
        plan.config.custom_hooks = [
            *plan.config.get('custom_hooks', ()),
            dict(type='ChannelsLastHook'),
        ]
    plan.config.load_from = _located(step.base.checkpoint.path)
    if options := arguments['cfg_options']:
        for key in options:
            _check_spelling(plan.config, key)
        plan.config.merge_from_dict(options)
        plan.reasons.append(f'Then changed by you: {options}')
    if config := arguments['config']:
        for labeller in nodes_of_type(plan.config.train_dataloader, 'PseudoLabelDataset'):
            labeller['old_config'] = config
    if 'branch' in plan.config:
        plan.reasons[:0] = grow_model(step, plan.config)
    return plan.config, dict(
        **({'warning': UNSPLIT} if UNSPLIT in notes else {}),
        arguments=arguments,
        checkpoint=step.base.checkpoint.path,
        detector=type_name(base_detector(step.base.model)),
        old_classes=list(step.base.classes),
        new_classes=list(step.new),
        more_shots=list(step.more),
        data=[f'{role.capitalize()}: {data.describe()}' for role, data in step.sets.items()],
        notes=[note for note in notes if note != UNSPLIT],
        recipe=plan.recipe,
        reasons=plan.reasons,
    )


def _check_spelling(node: Any, key: str) -> None:
    """A config takes any new key, so a slip in one would be ignored in silence."""
    for part in key.split('.'):
        if not isinstance(node, Config | dict):
            return
        if part not in node and (alike := get_close_matches(part, list(node), n=1, cutoff=0.9)):
            raise InputError(f'The config has no {part!r} in {key}. Did you mean {alike[0]!r}?')
        node = node.get(part)


def _print_plan(plan: Report) -> None:
    more = [f'more shots of {name}' for name in plan.get('more_shots', ())]
    new, known = ', '.join(plan['new_classes'] + more), len(plan['old_classes'])
    lines = [plan['warning']] if 'warning' in plan else []
    lines += [f'Adding {new} to a {plan["detector"]} of {known} class(es).']
    lines += [f'  {line}' for line in plan['data'] + plan['notes']]
    lines += [f'Recipe: {plan["recipe"]}', *(f'  {line}' for line in plan['reasons'])]
    print(printable('\n'.join(lines)), flush=True)


def _begin(
    folder: OutputFolder, step: Step, cfg: Config, plan: Report, deadline: float | None
) -> None:
    plan['digests'] = step.digests()
    folder.begin(plan)
    if not step.base.self_contained:
        # Growth and pseudo labels read the classes and the config from `load_from` itself.
        cfg.load_from = str((folder.path / 'base.pth').absolute())
        step.base.save(folder.path / 'base.pth', folder.replacing)
    if deadline and not plan['arguments']['no_train']:
        if 'branch' in cfg:
            encoding, reasons = limit_views(cfg, step, deadline - time.monotonic())
            plan['reasons'] += reasons
            deadline -= encoding
        plan['reasons'].append(fit_to_deadline(cfg, deadline))
        print(f'  {plan["reasons"][-1]}', flush=True)
        folder.save_plan(plan)
    folder.save_config(cfg)
