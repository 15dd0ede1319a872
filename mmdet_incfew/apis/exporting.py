"""`export`: a model as one ONNX file."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..branch.editing import steps_alone
from ..branch.names import finders
from ..checkpoint.detector_file import DetectorFile
from ..core import InputError
from ..core.config_tree import additions
from ..core.files import replacing
from ..core.limits import MOST_PIXELS
from ..core.terminal import printable
from .commands import Location, running

NEEDED = ('onnx', 'onnxscript', 'onnxruntime')
NEWEST_PYTHON = (3, 14)  # That ONNX Runtime has a build for.


def export(
    checkpoint: Location,
    out: Location,
    *,
    size: Sequence[int] | None = None,
    steps_only: bool = False,
    overwrite: bool = False,
    config: Location | None = None,
) -> Path:
    """Writes one ONNX file that holds resizing, the base, every step and NMS. Returns its path.

    Its input `image` is (height, width, 3) uint8 RGB. Its outputs are `boxes`, `scores` and
    `labels`, which index the JSON list in its metadata `classes`.

    Args:
        size: The input's width and height, for a runtime that needs them fixed.
        steps_only: Leave out the base and its classes.
    """
    target = Path(out).expanduser()
    if target.suffix.lower() != '.onnx' or target.is_dir():
        raise InputError(f'--out names the file to write, such as model.onnx, and not {out}.')
    if os.path.lexists(target) and not overwrite:
        raise InputError(f'{target} exists. Use --overwrite to replace it, or another --out.')
    if size and (len(size) != 2 or min(size) < 1 or size[0] * size[1] > MOST_PIXELS):
        raise InputError(f'--size takes a width and a height in pixels, not {list(size)}.')
    _check_installed()
    from ..shipping.conversion import convert

    file = DetectorFile.open(checkpoint, config)
    path, added = file.checkpoint.path, additions(file.model)
    if 'format2' in added:
        raise InputError(
            f'{path} has a step of version 0.1 or 0.2, which cannot be exported. Add its classes '
            'to the base again, or export the result of `incfew distil`.'
        )
    file = steps_alone(file) if steps_only else file
    with running(None, 'cpu'), replacing(target) as partial:
        partial.touch()
        try:
            model = convert(file, size, with_base=not steps_only)
        except InputError as reason:
            way = ' --steps-only writes a file with just the added classes.'
            way = '' if steps_only else way if finders(added) else f' Once it has steps,{way}'
            raise InputError(f'Cannot export {path}: {reason}.{way}') from reason
        partial.write_bytes(model.SerializeToString())
    megabytes = target.stat().st_size / 1e6
    print(printable(f'Saved {target} ({megabytes:.0f} MB), which agrees with PyTorch.'))
    return target


def _check_installed() -> None:
    if missing := [name for name in NEEDED if not find_spec(name)]:
        where = ''
        if sys.version_info[:2] > NEWEST_PYTHON:
            version = '.'.join(map(str, NEWEST_PYTHON))
            where = f' ONNX Runtime has no build for this Python yet, so do that under {version}.'
        raise InputError(
            f'Exporting needs {", ".join(missing)}. In a clone, run: pip install ".[onnx]".{where}'
        )
