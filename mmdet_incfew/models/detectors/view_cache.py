"""Frozen work on training views, kept in memory."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

from mmdet.models.data_preprocessors import DetDataPreprocessor
from mmdet.registry import MODELS
from mmengine.logging import print_log
from torch import Tensor

from ...core.views import View

Entry = dict[str, Any]
Sample = dict[str, Any]


@MODELS.register_module()
class ViewDataPreprocessor(DetDataPreprocessor):
    """Hands a batch of `View`s to the detector unloaded. Other batches are treated as usual."""

    def forward(self, data: Any, training: bool = False) -> dict[str, Any]:
        if isinstance(data, list) and isinstance(data[0], View):
            return dict(inputs=None, data_samples=data)
        return super().forward(data, training)


class ViewCache:
    """Encodes each distinct view once, until the budget is spent; the rest, each time."""

    def __init__(self, encode: Callable[[Sample], Entry], budget_bytes: float) -> None:
        self.encode = encode
        self.budget_bytes = budget_bytes
        self.used_bytes = 0
        self._full = False
        self._by_key: dict[Hashable, Entry] = {}
        self._by_content: dict[bytes, Entry] = {}

    def __getitem__(self, view: View) -> Entry:
        if view.key in self._by_key:
            return self._by_key[view.key]
        sample = view.load()
        content = _digest(sample)  # Draws often coincide: a flip has only two outcomes.
        if content not in self._by_content:
            entry = self.encode(sample)
            if not self._reserve(_size(entry)):
                return entry
            self._by_content[content] = entry
        self._by_key[view.key] = self._by_content[content]
        return self._by_key[view.key]

    def _reserve(self, size: int) -> bool:
        if self.used_bytes + size <= self.budget_bytes:
            self.used_bytes += size
            return True
        if not self._full:
            print_log(
                f'The feature cache is full at {len(self._by_content)} views; the others are '
                'computed each time. Raise model.cache_gb to keep more.',
                'current',
            )
        self._full = True
        return False


def _digest(sample: Sample) -> bytes:
    digest = hashlib.sha256(repr(sample['inputs'].shape).encode())
    digest.update(sample['inputs'].contiguous().numpy().data)
    for instances in (
        sample['data_samples'].gt_instances,
        sample['data_samples'].ignored_instances,
    ):
        boxes = getattr(instances.bboxes, 'tensor', instances.bboxes)
        digest.update(repr((boxes.tolist(), instances.labels.tolist())).encode())
    return digest.digest()


def _size(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return value.numel() * value.element_size() if isinstance(value, Tensor) else 0
