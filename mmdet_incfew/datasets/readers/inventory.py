"""The image and label files under a path, and what becomes of each."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ...core import InputError
from ...core.images import READABLE, UNREADABLE
from ...core.owned_folder import LEDGER, OwnedFolder

LABEL_SUFFIXES = ('.json', '.xml', '.txt', '.csv', '.yaml', '.yml', '.names', '.data', '.labels')
# In a folder of labels that we wrote, which is a set when it is itself asked for.
LABELS_MARK = 'MODEL-LABELLED'
HIDDEN = ('.', '__MACOSX')
NOT_OPENED = 'out of reach: a broken link or a closed folder'
NOT_READABLE = 'in an image format that we cannot read'


def in_path_order(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: path.split(os.sep))


class Inventory:
    """Paths are strings, since a set may have a million.

    Attributes:
        images, labels: The files that a set could be made of.
        used: Those that it is made of.
        reasons: Why each other file is not, once `settle` has run.
    """

    def __init__(self) -> None:
        self.images: set[str] = set()
        self.labels: set[str] = set()
        self.used: set[str] = set()
        self.reasons: dict[str, str] = {}

    def scan(self, folder: str) -> tuple[list[str], list[str]]:
        """Takes in a folder, at any depth and through links. Returns its images and label files."""
        found: list[str] = []
        self._scan(folder, [], [], None, found)
        found = in_path_order(found)
        images = [path for path in found if path.lower().endswith(READABLE)]
        labels = [path for path in found if path.lower().endswith(LABEL_SUFFIXES)]
        self.images.update(images)
        self.labels.update(labels)
        return images, labels

    def _scan(
        self,
        folder: str,
        above: list[Path],
        outputs: list[OwnedFolder],
        reason: str | None,
        found: list[str],
    ) -> None:
        real = Path(folder).resolve()
        if any(parent.is_relative_to(real) for parent in above):  # A link that leads back up.
            return
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            self.reasons[folder] = reason or NOT_OPENED
            return
        names = {entry.name for entry in entries}
        if LEDGER in names and (above or LABELS_MARK not in names):
            outputs = [*outputs, OwnedFolder(folder)]
        for entry in entries:
            name, path = entry.name.lower(), entry.path
            why = reason or ('hidden' if entry.name.startswith(HIDDEN) else None)
            if os.path.isdir(path) if entry.is_symlink() else entry.is_dir():
                self._scan(path, [*above, real], outputs, why, found)
            elif entry.is_symlink() and not os.path.exists(path):
                self.reasons[path] = why or NOT_OPENED
            elif name.endswith(UNREADABLE):
                self.reasons[path] = why or NOT_READABLE
            elif name.endswith(READABLE) or name.endswith(LABEL_SUFFIXES):
                if not why and any(output.owns(Path(path)) for output in outputs):
                    why = 'written by incfew'
                if why:
                    self.reasons[path] = why
                else:
                    found.append(path)

    def leave_out(self, paths: Iterable[str], reason: str) -> None:
        """A file keeps the first reason that it gets, and has none if it is used after all."""
        for path in paths:
            self.reasons.setdefault(path, reason)

    def settle(self) -> None:
        self.leave_out(self.images - self.used, 'images that no label file covers')
        self.leave_out(self.labels - self.used, 'not labels in a format that we read')
        self.reasons = {path: why for path, why in self.reasons.items() if path not in self.used}

    def describe(self) -> str:
        """Empty if every file is used."""
        by_reason = defaultdict(list)
        for path, reason in self.reasons.items():
            by_reason[reason].append(path)
        counts = []
        for reason, paths in sorted(by_reason.items()):
            example = Path(*Path(min(paths)).parts[-2:])
            counts.append(f'{len(paths)} {reason} ({"such as " * (len(paths) > 1)}{example})')
        return '; '.join(counts)


def find_images(locations: Iterable[str | Path]) -> tuple[list[str], dict[str, str]]:
    """The given files, and the images in the given folders. Then why others cannot be read."""
    files, inventory = [], Inventory()
    for path in (str(Path(location).expanduser()) for location in locations):
        if not os.path.exists(path):
            raise InputError(f'{path} does not exist.')
        found = inventory.scan(path)[0] if os.path.isdir(path) else [path]
        if not found:
            others = f' Left out: {inventory.describe()}.' if inventory.reasons else ''
            raise InputError(f'{path} holds no images ({", ".join(READABLE)}).{others}')
        files += found
    faults = {
        path: f'{path} is {why}.'
        for path, why in inventory.reasons.items()
        if why in (NOT_READABLE, NOT_OPENED)
    }
    return list(dict.fromkeys(map(os.path.normpath, files))), faults
