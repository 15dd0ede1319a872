from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ...core import InputError
from ...core.files import read_text
from ...core.limits import check_text_size
from .annotations import Annotations, is_set
from .folders import IMAGE_SUFFIXES, files_under

CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')


def read_voc_list(path: Path, image_dir: Path | None, into: Annotations) -> None:
    """An id list somewhere under a devkit folder, usually in `ImageSets/Main`."""
    root = next((p for p in path.absolute().parents if (p / 'Annotations').is_dir()), None)
    if root is None:
        raise InputError(
            f'{path} is not inside a VOC folder: no parent has Annotations/. '
            'For YOLO labels, give the folder.'
        )
    lines = (line.strip() for line in read_text(path).splitlines())
    files = [_listed_file(root / 'Annotations', line, path) for line in lines if line]
    read_voc_files(list(dict.fromkeys(files)), image_dir or root / 'JPEGImages', into)


def _listed_file(folder: Path, line: str, id_list: Path) -> Path:
    # An id may hold spaces, be followed by a second column, or be written as a path.
    for name in (line, line.split()[0], PureWindowsPath(line).stem):
        if (file := folder / f'{name}.xml').is_file():
            return file
    raise InputError(f'{id_list} lists {line!r}, which has no XML file in {folder}.')


def read_voc_files(files: list[Path], image_dir: Path, into: Annotations) -> None:
    images = ImageFolder(image_dir)
    for file in files:
        _read_xml(file, images, into)


class ImageFolder:
    """Finds an XML file's image by name, whatever its suffix, anywhere under a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for file in files_under(self.folder, IMAGE_SUFFIXES):
            by_stem[file.stem].append(file)
        return by_stem

    def find(self, xml_file: Path, declared_name: str) -> Path:
        # The name inside the XML comes second: it goes stale when files are renamed.
        declared = PureWindowsPath(declared_name)
        found = self._by_stem.get(xml_file.stem) or self._by_stem.get(declared.stem) or []
        # A devkit's masks have the same names as its photos.
        for folder in (xml_file.parent, xml_file.parent.parent / 'JPEGImages'):
            found = [file for file in found if file.parent == folder] or found
        found = [file for file in found if file.name == declared.name] or found
        if len(found) > 1:
            raise ValueError(f'its image could be {found[0]} or {found[1]}')
        return found[0] if found else self.folder / f'{xml_file.stem}.jpg'


def _read_xml(file: Path, images: ImageFolder, into: Annotations) -> None:
    check_text_size(file)
    try:
        root = ElementTree.parse(file).getroot()
        if root.tag != 'annotation':
            raise ValueError(f'it starts with <{root.tag}>, where VOC has <annotation>')
        image = images.find(file, root.findtext('filename', '').strip())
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
