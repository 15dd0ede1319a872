"""mmdet's `CocoDataset` (to 3.3.0) numbers labels in the JSON's order, not in that of `classes`."""

from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS


@DATASETS.register_module()
class CocoDatasetByName(CocoDataset):
    """A `CocoDataset` whose label `i` is always `classes[i]`."""

    _renumbered = False

    def parse_data_info(self, raw_data_info: dict[str, Any]) -> dict[str, Any]:
        # The only method that runs while the categories' names are still at hand.
        if not self._renumbered:
            classes = list(self._metainfo['classes'])
            self.cat2label = {i: classes.index(self.coco.cats[i]['name']) for i in self.cat_ids}
            self._renumbered = True
        return super().parse_data_info(raw_data_info)
