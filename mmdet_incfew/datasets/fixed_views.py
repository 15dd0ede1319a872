import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..core import ClassList, InputError
from ..core.views import View
from .readers.annotations import Record
from .records import relabel
from .wrapper import LabelWrapper


@DATASETS.register_module()
class FixedViewsDataset(LabelWrapper):
    """Limits augmentation to a fixed number of views of each image, so that they can be cached.

    It gives `View`s, which `FewShotFasterRCNN` loads only if its cache lacks them. The data loader
    must have no workers.

    Args:
        views: How many times each image is drawn through the pipeline.
    """

    def __init__(self, dataset: Any, views: int = 8, **kwargs: Any) -> None:
        if not isinstance(views, int) or views < 1:
            raise InputError(f'views must be a positive whole number, not {views!r}.')
        self.views = views
        super().__init__(dataset, **kwargs)

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        relabel(records, classes, self.settle_classes(classes))
        print_log(
            f'For the cache, augmentation is limited to {self.views} views an image.', 'current'
        )
        return records

    def prepare_data(self, idx: int) -> View:
        key = (idx, np.random.randint(self.views))
        return View(key, partial(self._load, *key))

    def _load(self, index: int, view: int) -> dict[str, Any]:
        with _seeded(index * self.views + view):
            for _ in range(self.max_refetch + 1):
                # A crop that leaves no box gives None.
                if (sample := super().prepare_data(index)) is not None:
                    return sample
        raise InputError(
            f'The pipeline rejects {self.get_data_info(index)["img_path"]} every time.'
        )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """mmdet's transforms draw from the global generators."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
