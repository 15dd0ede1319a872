"""What the user's data holds, and what will become of each box."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from statistics import median_high

from ..core import ClassList, InputError, did_you_mean
from ..core.files import digest
from ..core.images import ends_early
from ..datasets.image_checks import check_images, check_pixels, check_size, shared_images
from ..datasets.readers import Annotations, read_annotations
from ..datasets.readers.annotations import Record
from ..datasets.records import describe_counts, labels_of, relabel
from ..inference.cache_keys import content_key

MOST_NAMED = 6
RARE = 0.02  # A class with this share of the median class's boxes may be a slip.
UNSPLIT = (
    'The validation images are the training images, so every figure is too high. Give --val a set '
    'with other images.'
)


@dataclass
class DataSet:
    """One of the user's sets.

    Attributes:
        records: Labelled by `classes`.
        changes: How many boxes were mended or dropped, by reason.
        left_out: How many boxes were left out, by class.
        unused: What became of the other files.
        without: Paths of images that were left out since another set has them.
        photo_paths: Of a set that is read without its labels.
    """

    path: Path
    classes: ClassList
    records: list[Record]
    changes: Counter[str]
    unused: str
    notes: list[str]
    keeps_unlabelled: bool
    left_out: Counter[str] = field(default_factory=Counter)
    without: list[str] = field(default_factory=list)
    photo_paths: list[Path] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, split: str = 'train', keep_unlabelled: bool = False) -> DataSet:
        found = read_annotations([path], split=split, keep_unlabelled=keep_unlabelled)
        return cls._checked(path, found, keep_unlabelled)

    @classmethod
    def _checked(cls, path: Path, found: Annotations, keep_unlabelled: bool) -> DataSet:
        unused = found.files.describe()
        if not found.records:
            raise InputError(f'{path} holds no images to use.{_files_not_used(unused)}')
        check_images(found.records)
        for record in found.records:
            check_size(record['img_path'], record['labelled_shape'])
        if short := [record for record in found.records if ends_early(record['img_path'])]:
            check_pixels(short)
            found.notes.append(
                f'{len(short)} JPEG(s) end a few bytes early, and are used as they are, such as '
                f'{short[0]["img_path"]}.'
            )
        return cls(
            path, found.classes, found.records, found.changes, unused, found.notes, keep_unlabelled
        )

    @classmethod
    def read_or_bare(cls, path: Path) -> DataSet:
        """Where there are no labels at all, the images count as having no object."""
        return cls.read(path, keep_unlabelled=not read_annotations([path]).label_files)

    @classmethod
    def of_photos(cls, paths: list[Path]) -> DataSet:
        """Images, folders of them, or sets whose labels are passed over."""
        found = read_annotations(paths, keep_unlabelled=True)
        relabel(found.records, found.classes, ClassList())
        photos = cls._checked(paths[0], found, keep_unlabelled=True)
        return replace(photos, classes=ClassList(), changes=Counter(), photo_paths=paths)

    def drop(self, paths: set[str]) -> None:
        self.without += sorted(paths)
        self.records = [record for record in self.records if record['img_path'] not in paths]

    def digest(self) -> str:
        """Changes with any box or image."""
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(digest, (record['img_path'] for record in self.records)))
        return content_key([self.classes, self.records, images], {})

    @property
    def counts(self) -> Counter[str]:
        """Boxes by class, without the difficult and crowd ones."""
        boxes = (box for record in self.records for box in record['instances'])
        return Counter(self.classes[box['bbox_label']] for box in boxes if not box['ignore_flag'])

    def keep(self, classes: ClassList) -> None:
        """Labels by `classes` from now on, and counts the boxes that this leaves out."""
        self.left_out += relabel(self.records, self.classes, classes)
        self.classes = classes

    def describe(self) -> str:
        boxes = sum(len(labels_of(record)) for record in self.records)
        place = ', '.join(map(str, self.photo_paths or [self.path]))
        text = f'{place}: {len(self.records)} images, {boxes} boxes'
        if ignored := boxes - self.counts.total():
            text += f', {ignored} of them difficult or crowds'
        if boxes and (empty := sum(not record['instances'] for record in self.records)):
            text += f'. {empty} image(s) have no box, and count as background'
        if self.changes:
            text += f'. Boxes {describe_counts(self.changes)}'
        if self.left_out:
            commonest = describe_counts(Counter(dict(self.left_out.most_common(MOST_NAMED))))
            more = f' and {extra} more' if (extra := len(self.left_out) - MOST_NAMED) > 0 else ''
            text += f'. Left out: {self.left_out.total()} boxes of {commonest}{more}'
        return f'{text}.{_files_not_used(self.unused)}'


def _files_not_used(unused: str) -> str:
    return f' Files not used: {unused}.' if unused else ''


def keep_apart(training: DataSet, val: DataSet) -> str | None:
    """Takes the images that both have out of one, if it has others. Returns a note on that."""
    ours, theirs = shared_images(training.records, val.records)
    for data, shared, role in ((training, ours, 'training'), (val, theirs, 'validation')):
        if 0 < len(shared) < len(data.records):
            data.drop(shared)
            both = f'{len(shared)} image(s) are in both {training.path} and the validation set'
            return f'{both}, and are left out of {role}.'
    return UNSPLIT if ours else None


def leave_out_shared(
    images: DataSet, others: Sequence[DataSet | None], may_empty: bool = False
) -> list[str]:
    """Takes out of `images` those that another set has. Returns a note on that."""
    records = [record for each in others if each for record in each.records]
    images.drop(shared := shared_images(images.records, records)[0])
    if not images.records and not may_empty:
        raise InputError(f'Every image in {images.path} is in one of the other sets too.')
    return [
        f'{len(shared)} image(s) of {images.path} are in another set too, and count only there.'
    ] * bool(shared)


def choose_classes(data: DataSet, wanted: Sequence[str] | None) -> ClassList:
    """Those asked for, or else every class that has a box."""
    counts = data.counts
    present = ClassList(name for name in data.classes if counts[name])
    listed = Counter(data.classes[label] for record in data.records for label in labels_of(record))
    lacking = ClassList(wanted or ()) - present
    if ignored := sum(listed[name] for name in data.classes if name in lacking or not present):
        which = f'of {lacking} ' if present else ''
        raise InputError(
            f'All {ignored} boxes {which}in {data.path} are marked as crowds or as difficult, and '
            'those teach nothing. If they are single objects, set iscrowd or difficult to 0.'
        )
    if not present:
        changes = f' Boxes {describe_counts(data.changes)}.' if data.changes else ''
        raise InputError(
            f'{data.path} has no boxes. Give labels as COCO, VOC, YOLO, CVAT or LabelMe, or a '
            f'folder with them.{changes}{_files_not_used(data.unused)}'
        )
    for name in lacking:
        raise InputError(f'{data.path} has no box of {name!r}. {did_you_mean(name, present)}')
    return ClassList(present[present.index(name)] for name in ClassList(wanted or present))


def doubts(data: DataSet, old: ClassList, new: ClassList) -> list[str]:
    """What looks like a slip in the labels. Call it before `DataSet.keep`."""
    counts = data.counts
    notes = []
    if empty := [name for name in data.classes - old if not counts[name]]:
        notes.append(f'Listed without any plain box, so not added: {", ".join(empty)}.')
    usual = median_high([counts[name] for name in new] or [0])
    for name in new:
        if counts[name] <= RARE * usual:
            notes.append(
                f'{name} has {counts[name]} box(es), far fewer than the other new classes. '
                'If it is a slip, leave it out with --classes.'
            )
        if alike := get_close_matches(name, old, n=1, cutoff=0.9):
            notes.append(
                f"{name} is added as a new class, though it resembles the model's {alike[0]}. "
                'If they are one class, rename it in the labels or leave it out with --classes.'
            )
    return notes
