"""The training views' reduced maps. They wait in a file, so memory does not grow with the set."""

import os
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from ..core.precision import quickly
from .loss import Truth
from .views import MIRROR

MOST_GUESSED = 0.625  # Of a batch.
DRAWS = 3


class MapBank:
    """Args:
    folder: For a file that has no name, and goes when this is closed or the process ends.
    mirror: As `fit_mirror` gives it.
    """

    def __init__(self, folder: str | Path, cells: int, mirror: Tensor) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._mirror, self._shape = mirror, (cells, cells, len(mirror))
        self._truths: list[Truth] = []
        self._views: dict[str, list[int]] = defaultdict(list)
        self._guessed: list[int] = []

    def add(self, path: str | None, reduced: Tensor, truth: Truth) -> None:
        """Without a `path`, the view is of an unlabelled image, and its truth is guessed."""
        self._file.seek(0, os.SEEK_END)
        self._file.write(reduced.half().cpu().contiguous().numpy().data)
        (self._views[path] if path else self._guessed).append(len(self._truths))
        self._truths.append(Truth(*(column.cpu() for column in truth)))

    def batch(self, paths: Sequence[str]) -> dict[str, Any]:
        """A view of each image, or of any other if it has none. Every second one is mirrored."""
        views = [self._draw(self._views.get(path) or range(len(self._truths))) for path in paths]
        share = min(len(self._guessed) / len(self._truths), MOST_GUESSED)
        for at in range(int(share * len(views) + random.random()) if self._guessed else 0):
            views[at] = random.choice(self._guessed)
        stored, samples = torch.empty(len(views), *self._shape, dtype=torch.half), []
        first = random.randrange(2)
        for index, view in enumerate(views):
            self._file.seek(view * stored[index].nbytes)
            self._file.readinto(stored[index].numpy().data)
            boxes, labels = (
                MIRROR.truth(self._truths[view]) if index % 2 == first else self._truths[view]
            )
            samples.append(
                DetDataSample(gt_instances=InstanceData(bboxes=boxes[0], labels=labels[0]))
            )
        maps = stored.to(self._mirror.device, non_blocking=True).float()
        with quickly(maps):
            maps[first::2] = maps[first::2].flip(2) @ self._mirror
        return dict(inputs=maps, data_samples=samples)

    def _draw(self, views: Sequence[int]) -> int:
        """Most tiles of a large image may be empty, and would fill the batch."""
        drawn = random.choices(views, k=DRAWS)
        return next((view for view in drawn if (self._truths[view].labels >= 0).any()), drawn[0])

    def close(self) -> None:
        self._file.close()
