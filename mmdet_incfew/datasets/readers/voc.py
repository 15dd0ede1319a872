from functools import cached_property
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ...core import InputError
from ...core.files import read_text
from .annotations import Annotations, is_set

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.webp', '.tif', '.tiff')
CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')


def read_voc_list(path: Path, image_dir: Path | None, into: Annotations) -> None:
    """An id list somewhere under a devkit folder, usually in `ImageSets/Main`."""
    root = next((p for p in path.absolute().parents if (p / 'Annotations').is_dir()), None)
    if root is None:
        raise InputError(f'{path} is not inside a VOC folder: no parent has Annotations/.')
    images = ImageFolder(image_dir or root / 'JPEGImages')
    lines = (line.strip() for line in read_text(path).splitlines())
    files = [_listed_file(root / 'Annotations', line, path) for line in lines if line]
    for file in dict.fromkeys(files):
        _read_xml(file, images, into)


def _listed_file(folder: Path, line: str, id_list: Path) -> Path:
    # An id may hold spaces, be followed by a second column, or be written as a path.
    for name in (line, line.split()[0], PureWindowsPath(line).stem):
        if (file := folder / f'{name}.xml').is_file():
            return file
    raise InputError(f'{id_list} lists {line!r}, which has no XML file in {folder}.')


def read_voc_folder(folder: Path, image_dir: Path | None, into: Annotations) -> None:
    """A devkit folder, or images with their XML files beside them."""
    devkit = (folder / 'Annotations').is_dir()
    images = ImageFolder(image_dir or (folder / 'JPEGImages' if devkit else folder))
    files = visible_files(folder / 'Annotations' if devkit else folder, ('.xml',))
    if not files:
        raise InputError(f'{folder} holds no VOC XML files.')
    for file in files:
        _read_xml(file, images, into)


def visible_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Leaves out hidden files, such as the `._` twins that macOS puts in archives."""
    return sorted(f for f in folder.glob('[!.]*') if f.suffix.lower() in suffixes)


class ImageFolder:
    """Finds an image by its name, whatever its suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _by_stem(self) -> dict[str, Path]:
        return {file.stem: file for file in visible_files(self.folder, IMAGE_SUFFIXES)}

    def find(self, stem: str, declared_name: str) -> Path:
        # The name inside the XML comes second: it goes stale when files are renamed.
        found = self._by_stem.get(stem) or self._by_stem.get(PureWindowsPath(declared_name).stem)
        return found or self.folder / f'{stem}.jpg'


def _read_xml(file: Path, images: ImageFolder, into: Annotations) -> None:
    try:
        root = ElementTree.parse(file).getroot()
        if root.tag != 'annotation':
            raise ValueError(f'it starts with <{root.tag}>, where VOC has <annotation>')
        image = images.find(file.stem, root.findtext('filename', '').strip())
        width, height = (float(root.findtext(f'size/{s}') or 0) for s in ('width', 'height'))
        record = into.add_image(file.stem, str(image), width, height)
        for box in root.findall('object'):
            # VOC counts pixels from 1; mmdet takes 1 from all four numbers.
            corners = [float(_required(box, f'bndbox/{corner}')) - 1 for corner in CORNERS]
            label = into.label(_required(box, 'name'))
            into.add_box(record, corners, label, is_set(box.findtext('difficult')))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f'{file}: {error}') from None


def _required(element: ElementTree.Element, path: str) -> str:
    text = element.findtext(path, '').strip()
    if not text:
        raise ValueError(f'an <object> has no <{path}>')
    return text
