from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ...core import ClassList, InputError
from ...core.errors import check_choice
from ...report.content import Report
from ..commands import Location
from .running import Run
from .teaching import teach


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
    unlabelled: Location | None = None,
    thorough: bool = False,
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
        unlabelled: More images like those of `data`, to learn from without labels.
        thorough: A larger input and head, more views and longer training.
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
    check_choice('recipe', recipe, ('auto', 'paper', 'frozen'))
    if encoder and recipe == 'paper':
        raise InputError('The papers use no encoder. Leave out --encoder, or use --recipe auto.')
    if no_train and recipe == 'paper':
        raise InputError('The papers train. Leave out --no-train, or use --recipe auto.')
    if (unlabelled or thorough) and (no_train or recipe == 'paper'):
        raise InputError('--unlabelled and --thorough go with neither --no-train nor the papers.')
    if shots is not None and not shots > 0:
        raise InputError(f'shots must be positive, not {shots}.')
    paths = dict(checkpoint=checkpoint, data=data, val=val, config=config)
    paths |= dict(old_data=old_data, unlabelled=unlabelled)
    options = dict[str, Any](
        classes=list(ClassList(classes or ())), shots=shots, recipe=recipe, seed=seed
    )
    options |= dict(encoder=encoder and str(encoder), no_train=no_train, thorough=thorough)
    run = Run(out, paths, options, cfg_options, resume, overwrite, max_minutes, device, dry_run)
    return teach(run)


def improve(
    checkpoint: Location,
    data: Location,
    out: Location,
    *,
    val: Location | None = None,
    classes: Sequence[str] | str | None = None,
    encoder: Location | None = None,
    unlabelled: Location | None = None,
    thorough: bool = False,
    seed: int = 0,
    config: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    max_minutes: float | None = None,
    device: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Report:
    """Teaches classes that the model has, from more or corrected labels. The others stay equal.

    Args:
        data: Every object of those classes must be labelled. Images with no box show false alarms.
        classes: Defaults to the model's classes that have a box in `data`.

    The other arguments and the result are those of `add_classes`.
    """
    paths = dict(checkpoint=checkpoint, data=data, val=val, config=config, unlabelled=unlabelled)
    options = dict[str, Any](
        classes=list(ClassList(classes or ())), shots=None, recipe='improve', seed=seed
    )
    options |= dict(encoder=encoder and str(encoder), no_train=False, thorough=thorough)
    run = Run(out, paths, options, cfg_options, resume, overwrite, max_minutes, device, dry_run)
    return teach(run)
