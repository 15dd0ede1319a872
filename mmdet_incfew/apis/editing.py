"""`rename_classes` and `remove_classes`. Neither trains."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..branch.editing import Change, with_names
from ..checkpoint import fit_weights
from ..checkpoint.detector_file import DetectorFile
from ..checkpoint.own_model import build_model
from ..core import ClassList, InputError
from ..core.class_list import check_name, name_key
from ..core.terminal import printable
from .adding.output_folder import OutputFolder
from .commands import Location, running


def rename_classes(
    checkpoint: Location,
    names: Mapping[str, str] | Sequence[tuple[str, str]],
    out: Location,
    *,
    config: Location | None = None,
    overwrite: bool = False,
) -> Path:
    """`names` go from old to new. Writes `model.pth` into `out`, and returns its path."""
    file = DetectorFile.open(checkpoint, config)
    pairs = list(names.items() if isinstance(names, Mapping) else names)
    olds = _own_spellings(file, [old for old, _ in pairs])
    new = {old: str(name).strip() for old, (_, name) in zip(olds, pairs, strict=True)}
    keys = [name_key(new.get(name, name)) for name in file.classes]
    for old, name in new.items():
        if not name:
            raise InputError(f'Give {old!r} a name: OLD=NEW.')
        check_name(name)
        if keys.count(name_key(name)) > 1:
            raise InputError(f'Two classes would be named {name!r}. Rename or remove the other.')
    return _save(file, lambda name: new.get(name, name), out, overwrite)


def remove_classes(
    checkpoint: Location,
    classes: Sequence[str] | str,
    out: Location,
    *,
    config: Location | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes the model without these classes as `model.pth` in `out`. Returns that path."""
    file = DetectorFile.open(checkpoint, config)
    gone = set(_own_spellings(file, classes))
    if len(gone) == len(file.classes):
        raise InputError('That would leave the model with no class.')
    return _save(file, lambda name: None if name in gone else name, out, overwrite)


def _own_spellings(file: DetectorFile, names: Sequence[str] | str) -> list[str]:
    return [file.classes[file.classes.index(n, "the model's classes")] for n in ClassList(names)]


def _save(file: DetectorFile, change: Change, out: Location, overwrite: bool) -> Path:
    folder, edited = OutputFolder(out), with_names(file, change)
    with running(folder, 'cpu'):
        folder.check_start([Path(file.checkpoint.path)], overwrite)
        fit_weights(file.checkpoint, build_model(file.model), file.classes)
        edited.save(folder.model, folder.replacing)
        folder.clear()
        folder.write(folder.config.name, edited.config_text(imports_us=True))
    print(printable(f'Classes: {edited.classes}\nModel: {folder.model}'))
    return folder.model
