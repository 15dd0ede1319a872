"""What a checkpoint says about itself: its classes, their history and its config."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from mmengine.config import Config
from mmengine.runner.checkpoint import CheckpointLoader
from torch import Tensor

from ..core import ClassList, InputError
from ..core.config_text import parse_config
from ..core.files import read_text
from .migration import migrated_weights

META_KEY = 'incfew'
FORMAT_VERSION = 3
# The tensors that each format added. An older file loads with neutral ones.
ADDED_TENSORS = {2: '.few.', 3: 'roi_head.scale.'}


@dataclass
class Checkpoint:
    """A view of a loaded mmdet checkpoint; `path` is for messages."""

    path: str
    content: dict[str, Any]

    @property
    def meta(self) -> dict[str, Any]:
        return self.content.get('meta') or {}

    @property
    def format(self) -> int:
        """0 for a file of mmdet's own."""
        return self.meta.get(META_KEY, {}).get('format', 0)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        weights = self.content.get('state_dict', self.content)
        return migrated_weights({k.removeprefix('module.'): value for k, value in weights.items()})

    @cached_property
    def classes(self) -> ClassList:
        """In the order of the model's outputs. Empty if the file does not name them."""
        described = self.meta.get('dataset_meta') or {}
        if isinstance(described, list):  # From a ConcatDataset of unlike parts.
            described = described[0]
        names = described.get('classes') or described.get('CLASSES') or self.meta.get('CLASSES')
        return ClassList(names or ())

    def named_classes(self) -> ClassList:
        if not self.classes:
            raise InputError(
                f"{self.path} does not name its classes (meta['dataset_meta']['classes'])."
            )
        return self.classes

    @property
    def history(self) -> list[ClassList]:
        """The classes that each step added, the base first."""
        steps = self.meta.get(META_KEY, {}).get('class_history', [self.classes])
        return [ClassList(step) for step in steps if step]

    @cached_property
    def config(self) -> Config:
        """The config that it was trained with. Empty if the file holds none that is readable."""
        try:
            return Config(parse_config(self.meta.get('cfg') or ''))
        except SyntaxError, ValueError, KeyError, TypeError, RecursionError, MemoryError:
            return Config()


def history_meta(history: Sequence[ClassList], version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Our entry in a checkpoint's `meta`, in plain types."""
    steps = [list(step) for step in history]
    return {META_KEY: dict(format=version, class_history=steps)}


def checkpoint_path(location: str | Path) -> str:
    """A URL or file as it is; for a work dir its last checkpoint, or `incfew add`'s result."""
    if '://' in str(location):
        return str(location)
    path = Path(location).expanduser()
    if path.is_dir():
        pointer = path / 'last_checkpoint'
        if not pointer.is_file():
            if (path / 'model.pth').is_file():
                return str(path / 'model.pth')
            raise InputError(f'Expected a checkpoint, but {path} is a folder with no saved run.')
        saved = Path(read_text(pointer).strip())
        if not saved.name:  # mmengine was stopped while it wrote the pointer.
            saves = [*path.glob('iter_*.pth'), *path.glob('epoch_*.pth')]
            saved = max(saves, key=os.path.getmtime, default=pointer.with_suffix('.pth'))
        # The pointer is absolute, and the folder may have been moved since.
        path = path / saved.name if (path / saved.name).is_file() else saved
    if not path.is_file():
        raise InputError(f'The checkpoint {path} does not exist.')
    return str(path)


def read_checkpoint(location: str | Path) -> Checkpoint:
    path = checkpoint_path(location)
    try:
        content = CheckpointLoader.load_checkpoint(path, map_location='cpu', logger='silent')
    except UnpicklingError as error:
        raise InputError(
            f'{path} is not a checkpoint, or holds Python objects that are not safe to load.'
        ) from error
    except Exception as error:  # torch raises nearly every type of error on damaged files.
        reason = str(error).partition('\n')[0].partition('. ')[0] or type(error).__name__
        raise InputError(f'Cannot read the checkpoint {path}: {reason}') from error
    weights = content.get('state_dict', content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not any(isinstance(w, Tensor) for w in weights.values()):
        raise InputError(f'{path} is not an mmdet checkpoint: it has no state_dict.')
    checkpoint = Checkpoint(path, content)
    if checkpoint.format > FORMAT_VERSION:
        raise InputError(
            f'{path} has checkpoint format {checkpoint.format}; this mmdet_incfew reads up to '
            f'{FORMAT_VERSION}. Upgrade mmdet_incfew.'
        )
    return checkpoint
