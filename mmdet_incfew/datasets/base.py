from typing import Any

from mmdet.datasets import BaseDetDataset

from ..core import ClassList, InputError
from .readers.annotations import Record
from .records import labels_of


class NamedDataset(BaseDetDataset):
    """What our datasets share: labels that follow `metainfo.classes` by name."""

    def __init__(self, metainfo: dict[str, Any] | None = None, **kwargs: Any) -> None:
        metainfo = dict(metainfo or {})
        if 'classes' in metainfo:
            metainfo['classes'] = ClassList(metainfo['classes']).names
        super().__init__(metainfo=metainfo, **kwargs)

    @property
    def classes(self) -> ClassList:
        return ClassList(self._metainfo.get('classes', ()))

    def settle_classes(self, default: ClassList) -> ClassList:
        """The classes in the config if it has any, or else `default`."""
        self._metainfo.setdefault('classes', default.names)
        return self.classes

    def filter_data(self) -> list[Record]:
        rules = {} if self.test_mode else self.filter_cfg or {}
        records = [
            record
            for record in self.data_list
            if (record['instances'] or not rules.get('filter_empty_gt'))
            and min(record['width'], record['height']) >= rules.get('min_size', 0)
        ]
        if not records:
            raise InputError(f'{self.ann_file or type(self).__name__} gives no images to use.')
        return records

    def get_cat_ids(self, idx: int) -> list[int]:
        return labels_of(self.get_data_info(idx))
