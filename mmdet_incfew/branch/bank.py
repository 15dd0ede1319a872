"""The training views' reduced maps. They wait in a file, so memory does not grow with the set."""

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

from .loss import Truth
from .views import MIRROR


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

    def add(self, path: str, reduced: Tensor, truth: Truth) -> None:
        self._file.write(reduced.half().cpu().contiguous().numpy().data)
        self._views[path].append(len(self._truths))
        self._truths.append(Truth(*(column.cpu() for column in truth)))

    def batch(self, paths: Sequence[str]) -> dict[str, Any]:
        """A view of each image, or of any other if it has none. Every second one is mirrored."""
        views = [random.choice(self._views.get(path) or range(len(self._truths))) for path in paths]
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
        maps[first::2] = maps[first::2].flip(2) @ self._mirror
        return dict(inputs=maps, data_samples=samples)

    def close(self) -> None:
        self._file.close()
