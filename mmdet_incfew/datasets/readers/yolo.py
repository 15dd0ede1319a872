"""YOLO text labels, as Darknet, CVAT, labelImg, Roboflow and Ultralytics lay them out."""

from pathlib import Path

import yaml

from ...core import InputError
from ...core.files import read_text
from .annotations import Annotations, Record
from .folders import IMAGE_SUFFIXES, SPLIT_NAMES, files_under, split_folder

NAME_FILES = ('*.yaml', '*.yml', '*.names', 'classes.txt', 'labels.txt', '_darknet.labels')
LARGEST_SHARE = 2  # A box may reach outside its image, but a larger number is in pixels.


def label_file(image: Path) -> Path:
    """Beside the image, or at the same place under `labels` as the image is under `images`."""
    beside = image.absolute().with_suffix('.txt')
    images = next((folder for folder in beside.parents if folder.name == 'images'), None)
    if images is None or beside.is_file():
        return beside
    return images.with_name('labels') / beside.relative_to(images)


def read_yolo_description(path: Path, split: str, into: Annotations) -> None:
    """A `data.yaml`, `obj.data` or `obj.names` file."""
    folder = split_folder(path.parent, split)
    if path.suffix.lower() in ('.yaml', '.yml'):
        description = _read_yaml(path)
        stated = next((description[k] for k in SPLIT_NAMES[split] if description.get(k)), None)
        if isinstance(stated, str):
            # Roboflow starts its paths with a '../' that leads nowhere.
            root = path.parent / str(description.get('path') or '')
            places = (root / stated, path.parent / stated, path.parent / stated.removeprefix('../'))
            folder = next((place for place in places if place.is_dir()), folder)
    names = _find_names(path.parent) if path.suffix.lower() == '.data' else path
    read_yolo(files_under(folder, IMAGE_SUFFIXES), folder, into, names)


def read_yolo(
    images: list[Path], folder: Path, into: Annotations, names_file: Path | None = None
) -> None:
    """An image without a label file holds no objects."""
    names_file = names_file or _find_names(folder)
    labels = {number: into.label(name) for number, name in _read_names(names_file).items()}
    for image in images:
        record = into.add_image(image.stem, str(image), 0, 0)
        file = label_file(image)
        lines = read_text(file).splitlines() if file.is_file() else []
        for number, line in enumerate(lines, start=1):
            try:
                if fields := line.partition('#')[0].split():
                    _add_box([float(field) for field in fields], labels, record, into)
            except ValueError as error:
                raise InputError(f'{file}, line {number}: {error}') from None
    paired = {label_file(image) for image in images}
    for parent in {file.parent for file in paired}:
        for file in set(parent.glob('[!.]*.txt')) - paired - {names_file.absolute()}:
            lines = read_text(file).splitlines()
            if boxes := sum(len(line.split()) >= 5 and line.split()[0].isdigit() for line in lines):
                into.changes['dropped: the label file has no image'] += boxes


def _add_box(
    numbers: list[float], labels: dict[int, int], record: Record, into: Annotations
) -> None:
    number, *shares = numbers
    if number not in labels:
        raise ValueError(f'class {number:g} is not among the {len(labels)} names, numbered from 0.')
    if len(shares) in (4, 5):  # A fifth is a score.
        x, y, width, height = shares[:4]
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(shares) >= 6 and len(shares) % 2 == 0:  # A polygon.
        corners = [min(shares[::2]), min(shares[1::2]), max(shares[::2]), max(shares[1::2])]
    else:
        raise ValueError('expected "class x y width height".')
    if max(shares) > LARGEST_SHARE:
        raise ValueError('the numbers must be shares of the image, from 0 to 1, not pixels.')
    # Rounded, so that a box on the edge is not counted as clipped.
    sides = (record['width'], record['height']) * 2
    pixels = [round(share * side, 2) for share, side in zip(corners, sides, strict=True)]
    into.add_box(record, pixels, labels[int(number)], ignore=False)


def _find_names(folder: Path) -> Path:
    folder = folder.absolute()
    for place in (folder, folder / 'labels', *folder.parents[:2]):
        for file in (file for pattern in NAME_FILES for file in sorted(place.glob(pattern))):
            is_yaml = file.suffix in ('.yaml', '.yml')
            if not file.name.startswith('.') and (not is_yaml or 'names' in _read_yaml(file)):
                return file
    raise InputError(
        f'{folder} has YOLO labels but no class names. Add classes.txt, with one name a line.'
    )


def _read_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() in ('.yaml', '.yml'):
        names = _read_yaml(path).get('names')
        if not isinstance(names, list | dict):
            raise InputError(f'{path} has no list of names.')
    else:
        names = read_text(path).strip().splitlines()
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    try:
        found = {int(number): name.strip() for number, name in numbered}
    except AttributeError, ValueError:
        raise InputError(f'{path}: names must be a list, or numbered from 0.') from None
    if not all(found.values()):
        raise InputError(f'{path} has an empty name, which leaves the numbering in doubt.')
    return found


def _read_yaml(path: Path) -> dict:
    try:
        # Every value stays text: a class may be called `no` or `007`.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f'{path} is not valid YAML: {error}') from None
    return content if isinstance(content, dict) else {}
