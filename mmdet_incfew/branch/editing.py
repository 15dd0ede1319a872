"""Renames and removes a stored model's classes. No weight changes."""

import copy
from collections.abc import Callable
from dataclasses import replace

from ..checkpoint import Checkpoint, history_meta
from ..checkpoint.detector_file import DetectorFile
from ..core import ClassList, InputError
from ..core.config_tree import (
    additions,
    base_detector,
    branched,
    class_count,
    encoders_of,
    is_branched,
)
from .encoder import OWN
from .names import added_classes, named
from .pixels import keep_step_images

Change = Callable[[str], str | None]


def with_names(file: DetectorFile, change: Change) -> DetectorFile:
    """`change` gives each class's new name, or None to remove it.

    A step goes with its last class, and an encoder with its last step. Any other output of a
    removed class is hidden, so that the classes beside it score as they did.
    """

    def changed(names: list[str | None]) -> tuple[str | None, ...]:
        return tuple(name and change(file.classes[file.classes.index(name)]) for name in names)

    before = additions(file.model)
    added = copy.deepcopy(before)
    added['base_classes'] = list(changed(before.get('base_classes') or list(file.classes)))
    for name, step in list(added['steps'].items()):
        step['classes'] = changed(step['classes'])
        if rules := step.get('rivalry'):
            rules['overlapping'] = tuple(filter(all, map(changed, rules['overlapping'])))
        if not any(step['classes']):
            del added['steps'][name]
    wrapped = added['steps'] or 'format2' in added or not all(added['base_classes'])
    places = {'format2': 'format2.', 'base': 'base.' if wrapped else ''}
    places |= {f'steps.{name}': f'steps.{name}.' for name in added['steps']}
    old, new = ([name for name in encoders_of(each) if name != OWN] for each in (before, added))
    places |= {f'encoders.{old.index(name)}': f'encoders.{at}.' for at, name in enumerate(new)}
    stored = file.checkpoint.weights
    if not any(before.values()):
        stored = {f'base.{key}': value for key, value in stored.items()}
    weights = {
        place + key.removeprefix(f'{part}.'): value
        for key, value in stored.items()
        for part, place in places.items()
        if key.startswith(f'{part}.')
    }
    pipeline, detector = copy.deepcopy(file.test_pipeline), base_detector(file.model)
    keep_step_images(pipeline, added)
    history = [named(changed(list(step))) for step in file.checkpoint.history or [file.classes]]
    # The format stays, since it says which tensors a file may lack.
    meta = history_meta([step for step in history if step], file.checkpoint.format or 1)
    return replace(
        file,
        checkpoint=Checkpoint(file.checkpoint.path, dict(state_dict=weights, meta=meta)),
        classes=ClassList(filter(None, changed(list(file.classes)))),
        model=branched(detector, added) if wrapped else detector,
        test_pipeline=pipeline,
    )


def base_of(file: DetectorFile) -> DetectorFile:
    """The detector that the steps were added to. A removed class gets a name that means nothing."""
    if not is_branched(file.model):
        return file
    detector, pipeline = base_detector(file.model), copy.deepcopy(file.test_pipeline)
    keep_step_images(pipeline, additions(detector))
    outputs = list(additions(file.model).get('base_classes') or file.classes)
    names = [name or f'(removed {at})' for at, name in enumerate(outputs[: class_count(detector)])]
    stored = file.checkpoint.weights.items()
    weights = {key.removeprefix('base.'): value for key, value in stored if key.startswith('base.')}
    meta = history_meta([ClassList(names)], version=1)
    checkpoint = Checkpoint(file.checkpoint.path, dict(state_dict=weights, meta=meta))
    checkpoint.classes = ClassList(names)
    return DetectorFile(checkpoint, checkpoint.classes, detector, pipeline, file.schedule, False)


def steps_alone(file: DetectorFile) -> DetectorFile:
    """A model that shows the steps' classes only, and whose steps ask nothing of the base."""
    added = additions(file.model)
    if not (kept := added_classes(added)):
        raise InputError(f'{file.checkpoint.path} has no step that finds objects.')
    file = with_names(file, lambda name: name if name in kept else None)
    added = additions(file.model)
    for name, step in added['steps'].items():
        if step['look']['encoder'] == OWN or not step.get('head', True):
            raise InputError(
                f'{name} cannot run without the base. Take it again, without --no-train and '
                '--encoder own.'
            )
        if step.get('proposals'):
            step['proposals'] = None
    file.model['base_classes'] = [None] * len(added['base_classes'])
    weights = file.checkpoint.weights
    file.checkpoint.weights = {
        key: each for key, each in weights.items() if '.imprints.' not in key
    }
    return replace(file, classes=added_classes(added))
