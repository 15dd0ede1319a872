"""Files that say which boxes are the shots: ours, and TFA's for VOC and COCO."""

import json
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from ..core import ClassList, InputError, did_you_mean
from ..core.files import read_json, read_text, write_text

FORMAT_VERSION = 1


class Listed(NamedTuple):
    """An image's name without its suffix, or its id; and a box, unless only the image is listed."""

    image: str
    corners: list[float] | None = None


def write_shot_list(path: Path, shots: Mapping[str, list[Listed]]) -> None:
    classes = {
        name: [dict(image=image, bbox=box) for image, box in listed]
        for name, listed in shots.items()
    }
    content = dict(format=FORMAT_VERSION, classes=classes)
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False))


def read_shot_list(path: Path, classes: ClassList, shots: int, seed: int) -> list[list[Listed]]:
    """What is listed for each class, in our JSON file or in a folder of TFA's files."""
    try:
        if not path.is_dir():
            return _read_ours(path, classes)
        # TFA keeps seed 0 at the top, and each later seed in a folder.
        folder = path / f'seed{seed}' if seed and not path.name.startswith('seed') else path
        return [_read_tfa(folder, name, shots) for name in classes]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f'{path} is not a shot list ({type(error).__name__}: {error}).') from None


def _read_ours(path: Path, classes: ClassList) -> list[list[Listed]]:
    content = read_json(path)
    if content['format'] > FORMAT_VERSION:
        raise InputError(
            f'{path} has shot-list format {content["format"]}; this mmdet_incfew reads up to '
            f'{FORMAT_VERSION}. Upgrade mmdet_incfew.'
        )
    names, lists = ClassList(content['classes']), list(content['classes'].values())
    chosen = (lists[names.index(name, f'the classes of {path}')] for name in classes)
    return [[Listed(shot['image'], shot['bbox']) for shot in shots] for shots in chosen]


def _read_tfa(folder: Path, name: str, shots: int) -> list[Listed]:
    voc = folder / f'box_{shots}shot_{name}_train.txt'
    if voc.is_file():
        # The lines are paths on their authors' machines.
        lines = filter(None, map(str.strip, read_text(voc).splitlines()))
        return [Listed(PureWindowsPath(line).stem) for line in lines]
    coco = folder / f'full_box_{shots}shot_{name}_trainval.json'
    if coco.is_file():
        return [_coco_shot(box) for box in read_json(coco)['annotations']]
    present = sorted(file.name for file in folder.glob('*shot_*'))
    hint = did_you_mean(voc.name, present) if present else ''
    raise InputError(f'{folder} has neither {voc.name} nor {coco.name}. {hint}')


def _coco_shot(box: dict[str, Any]) -> Listed:
    x, y, width, height = box['bbox']
    return Listed(str(box['image_id']), [x, y, x + width, y + height])
