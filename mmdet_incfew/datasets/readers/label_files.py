"""Reads a selection's label files, each in the format that its content shows."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...core import InputError
from ...core.files import read_json
from ...core.limits import check_text_size
from .annotations import Annotations, Record
from .coco import read_coco
from .cvat import read_cvat
from .image_finder import ImageIndex, locate_images, stem
from .inventory import Inventory
from .labelme import read_labelme
from .selection import Selection
from .voc import read_voc
from .yolo import label_places, read_yolo
from .yolo_names import NearestNames

# A file that does not parse is a fault if it was meant to be labels.
SIGNS_OF_LABELS = re.compile(rb'"(images|annotations|categories|shapes)"\s*:|<annotations?[\s>]')
NO_IMAGE = 'label files with no image'
SAME_BOX = 2  # Pixels. Formats round in different ways.


class LabelReader:
    """Gives each image the labels of one file. A second file for it must agree."""

    def __init__(self, into: Annotations, image_dir: str | None) -> None:
        self.into, self.image_dir = into, image_dir
        self._sources: dict[str, tuple[str, Record]] = {}  # By an image's real path.
        self._real_folders: dict[str, str] = {}

    def read(self, selection: Selection, keep_unlabelled: bool) -> None:
        """A selection with no labels at all is a set of bare images."""
        files, had = self.into.files, len(self.into.records)
        self._pool = cache(partial(self._image_index, selection))  # A COCO file needs none.
        for file in selection.documents:
            with self._reading(file):
                self._read_document(file, selection)
        nearest = NearestNames(selection.root)
        for image in selection.images:
            if rows := next(filter(os.path.isfile, label_places(image)), None):
                self._read_yolo(rows, image, selection, nearest)
        if keep_unlabelled or len(self.into.records) == had:
            for image in selection.images:
                if image not in files.used:
                    with self._reading(image):
                        self.into.add_image(stem(image), image, 0, 0)
        files.leave_out(
            filter(_has_yolo_rows, files.labels - files.used - set(files.reasons)), NO_IMAGE
        )

    def _image_index(self, selection: Selection) -> ImageIndex:
        folder = self.image_dir or (selection.named and not selection.pool and selection.root)
        images = Inventory().scan(folder)[0] if folder and os.path.isdir(folder) else selection.pool
        return ImageIndex(images, selection.documents)

    def _read_document(self, file: str, selection: Selection) -> None:
        content = self._parse(file, selection)
        locate = partial(locate_images, file, image_dir=self.image_dir, inventory=self.into.files)
        tag = getattr(content, 'tag', None)
        if isinstance(content, dict) and {'images', 'categories'} <= content.keys():
            read_coco(content, locate, self.into)
        elif tag == 'annotations':
            read_cvat(content, selection.split, locate, self.into)
        elif tag == 'annotation':
            if image := self._image_of(file, content.findtext('filename', '').strip(), selection):
                read_voc(content, stem(file), image, self.into)
        elif isinstance(content, dict) and 'shapes' in content:
            if image := self._image_of(file, content.get('imagePath') or '', selection):
                read_labelme(content, image, self.into)
        elif selection.named and tag:
            raise ValueError(f'it starts with <{tag}>, where VOC has <annotation>')
        elif selection.named:
            raise InputError(f'{file} is not a COCO file: it needs "images" and "categories".')

    def _parse(self, file: str, selection: Selection) -> Any:
        check_text_size(Path(file))
        try:
            if file.lower().endswith('.json'):
                return read_json(Path(file))
            return ElementTree.parse(file).getroot()
        except InputError, ElementTree.ParseError:
            meant = selection.named or self._pool().has_twin(file) or not os.path.getsize(file)
            if meant or SIGNS_OF_LABELS.search(Path(file).read_bytes().replace(b'\0', b'')):
                raise
            return None

    def _image_of(self, file: str, declared: str, selection: Selection) -> str | None:
        if image := self._pool().twin(file, declared):
            return image
        if selection.named:  # It is reported with the other missing images.
            return os.path.join(selection.root, 'JPEGImages', f'{stem(file)}.jpg')
        self.into.files.leave_out([file], NO_IMAGE)
        return None

    def _read_yolo(
        self, file: str, image: str, selection: Selection, nearest: NearestNames
    ) -> None:
        if file in self.into.files.used:
            self.into.files.leave_out([image], 'namesakes of a labelled image')
        elif names := selection.names or nearest.of(os.path.dirname(file)):
            nearest.check(os.path.dirname(file), names)
            with self._reading(file):
                read_yolo(file, image, names, self.into)
        elif image in self.into.files.used:
            self.into.files.leave_out([file], 'second label files of an image')
        elif not os.path.getsize(file):
            with self._reading(file):
                self.into.add_image(stem(image), image, 0, 0)
        else:
            raise InputError(
                f'{os.path.dirname(file)} has YOLO labels but no class names. Add classes.txt, '
                'with one name a line.'
            )

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        """Names the file in any fault, and takes stock of the records that it adds."""
        records, first = self.into.records, len(self.into.records)
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f'{file}: an entry has no {error}.') from None
        except (
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            ElementTree.ParseError,
        ) as error:
            advice = '. Save it as UTF-8.' if 'encoding' in str(error) else ''
            raise InputError(f'{file}: {error}{advice}') from None
        except OSError as error:
            raise InputError(f'Cannot read {file}: {error.strerror}.') from None
        records[first:] = [record for record in records[first:] if self._is_first(file, record)]

    def _is_first(self, file: str, record: Record) -> bool:
        files, image = self.into.files, record['img_path']
        source, earlier = self._sources.setdefault(self._identity(image), (file, record))
        if earlier is record:
            files.used.update((file, image))
            self.into.label_files[image] = file
            return True
        if _same_boxes(earlier, record):
            files.leave_out([file], 'second label files of an image')
            files.leave_out([image], 'links to an image that is used')
        elif source == file:  # Some converters list an image once for each of its boxes.
            earlier['instances'] += record['instances']
        else:
            raise InputError(
                f'{source} and {file} give {os.path.basename(image)} different boxes. Remove one, '
                'or name the file to use.'
            )
        return False

    def _identity(self, image: str) -> str:
        folder, name = os.path.split(image)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return f'{self._real_folders[folder]}{os.sep}{name}'


def _same_boxes(first: Record, second: Record) -> bool:
    left = list(second['instances'])
    for box in first['instances']:
        alike = (
            other
            for other in left
            if other['bbox_label'] == box['bbox_label']
            and all(abs(a - b) <= SAME_BOX for a, b in zip(box['bbox'], other['bbox'], strict=True))
        )
        if (twin := next(alike, None)) is None:
            return False
        left.remove(twin)
    return not left


def _has_yolo_rows(file: str) -> bool:
    if not file.endswith('.txt') or not os.path.isfile(file):
        return False
    with open(file, 'rb') as lines:
        fields = lines.readline(4096).split()
    return not fields or (len(fields) >= 5 and fields[0].isdigit())
