"""The one place that decides which images and label files make up a set and its parts."""

import os
from dataclasses import dataclass, field

from ...core import InputError
from ...core.images import READABLE
from .image_finder import ImageIndex
from .indexes import Index, devkit_of, find_indexes
from .inventory import Inventory
from .parts import PartsByName, choose_part
from .yolo import label_places, twin_folder
from .yolo_names import YAML, Names

DOCUMENTS = ('.json', '.xml')


@dataclass
class Selection:
    """One part of a set.

    Attributes:
        root: The folder that it lies in.
        split: The part that is wanted, for a file that holds several.
        documents: Its JSON and XML files, of any format.
        pool: Where those look for their images.
        images: Those that may have a YOLO label file, or no labels at all.
        named: The user or an index named the documents, so none may be passed over.
    """

    root: str
    split: str
    documents: list[str] = field(default_factory=list)
    pool: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    names: Names | None = None
    named: bool = False


def select(path: str, split: str, inventory: Inventory) -> list[Selection]:
    """An index comes before any guess from the names of folders."""
    folder, suffix = os.path.dirname(path), os.path.splitext(path)[1].lower()
    if os.path.isdir(path):
        return _from_folder(path, split, inventory)
    if suffix in DOCUMENTS:
        return [Selection(folder, split, [path], named=True)]
    if suffix in READABLE:
        return [Selection(folder, split, pool=[path], images=[path])]
    if suffix == '.txt':
        return [_from_index(Index(path, {'train': [path]}), 'train', inventory)]
    if suffix == '.names':
        return _from_folder(folder, split, inventory, Names.read(path))
    if suffix in (*YAML, '.data'):
        index = Index.read(path)
        if _has_part(index, split):
            return [_from_index(index, split, inventory)]
        return _from_folder(folder, split, inventory, index.names(), [index])
    raise InputError(
        f'{path} is not a COCO .json, a CVAT .xml, a .txt list of ids or images, a YOLO .yaml or a '
        'folder.'
    )


def _has_part(index: Index, split: str) -> bool:
    """Whether it has one of its own for `split`, and not only one to stand in."""
    part = choose_part(index.parts, split)
    return part is not None and (part == 'train') == (split == 'train')


def _from_folder(
    root: str,
    split: str,
    inventory: Inventory,
    names: Names | None = None,
    indexes: list[Index] | None = None,
) -> list[Selection]:
    images, labels = inventory.scan(root)
    if (twin := twin_folder(root)) and os.path.isdir(twin):
        labels += inventory.scan(twin)[1]
    indexes = [each for each in indexes or find_indexes(labels) if 'train' in each.parts]
    twins, documents = ImageIndex(images), [f for f in labels if f.lower().endswith(DOCUMENTS)]
    whole_sets = [file for file in documents if not twins.has_twin(file)]
    parts = PartsByName(root, [*images, *labels], whole_sets)
    # Notes and lists of names belong to no part.
    members = [*images, *(f for f in labels if twins.has_twin(f) or parts.of(f))]
    present = {parts.of(file) for file in members[len(images) :] or (() if labels else images)}
    part = choose_part(present, split)

    if indexes and (all(_has_part(each, split) for each in indexes) or part in (None, 'train')):
        chosen = [_from_index(index, split, inventory, names) for index in indexes]
        listed = {file for each in chosen for file in (*each.images, *each.documents)}
        listed |= {p for each in chosen for image in each.images for p in label_places(image)}
        inventory.leave_out(set(members) - listed, f'not listed for {split}')
        lists = (file for index in indexes for stated in index.parts.values() for file in stated)
        inventory.leave_out(inventory.labels.intersection(lists), 'lists of other parts')
        return chosen
    for file in (*members, *whole_sets) if part else ():
        if (own := parts.of(file)) != part:
            inventory.leave_out([file], f'of the {own} part' if own else 'in folders of no part')
    documents = [file for file in documents if not part or parts.of(file) == part]
    if any(os.path.basename(file).startswith('instances_') for file in documents):
        poses = [f for f in documents if os.path.basename(f).startswith('person_keypoints_')]
        inventory.leave_out(poses, 'with keypoints')
        documents = [file for file in documents if file not in poses]
    return [
        Selection(
            root,
            split,
            documents,
            # The images of all parts may share a folder.
            [image for image in images if not part or parts.of(image) in (part, None)],
            [image for image in images if not part or parts.of(image) == part],
            names or next((index.names() for index in indexes), None),
        )
    ]


def _from_index(
    index: Index, split: str, inventory: Inventory, names: Names | None = None
) -> Selection:
    part = choose_part(index.parts, split) or 'train'
    inventory.used.add(index.file)
    files = index.files(part, inventory)
    if split == 'train' and (held_out := _held_out(index) & set(files)) < set(files):
        inventory.leave_out(held_out, 'listed for validation too')
        files = [file for file in files if file not in held_out]
    if documents := [file for file in files if file.endswith('.xml')]:
        devkit = str(devkit_of(index.file))
        photos = os.path.join(devkit, 'JPEGImages')
        pool = Inventory().scan(photos if os.path.isdir(photos) else devkit)[0]
        return Selection(devkit, split, documents, pool, named=True)
    # Some of the listed images may have been labelled in another format.
    beside = (os.path.splitext(file)[0] + suffix for file in files for suffix in DOCUMENTS)
    documents = [file for file in beside if file in inventory.labels or os.path.isfile(file)]
    return Selection(index.folder, split, documents, files, files, names or index.names())


def _held_out(index: Index) -> set[str]:
    try:
        return set(index.files('val', Inventory())) if 'val' in index.parts else set()
    except InputError:  # That is for whoever reads the validation part to hear.
        return set()
