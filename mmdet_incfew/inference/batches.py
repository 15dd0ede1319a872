"""Runs images together where that is faster, and gives each the result that it would get alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.dataset import pseudo_collate

Sample = dict[str, Any]
BATCH_SIZE = 8
WINDOW = 8  # Images are sorted into batches within a window of this many batches.
CPU_BATCH_PIXELS = 700_000  # A larger batch's maps outgrow the CPU's caches, and run slower.


def predict_in_batches[Result](
    model: BaseDetector,
    samples: Iterable[Sample],
    keep: Callable[[DetDataSample], Result],
    batch_size: int = BATCH_SIZE,
) -> Iterator[Result]:
    """What `keep` takes of the result for each output of a test pipeline, in order."""
    for window in _windows(model, samples, batch_size):
        found: dict[int, Result] = {}
        for batch in _batches(model, window, batch_size):
            results = _run(model, [window[index] for index in batch])
            found.update(zip(batch, map(keep, results), strict=True))
        yield from (found[index] for index in range(len(window)))


def _fitting(model: BaseDetector, sample: Sample, batch_size: int) -> int:
    """How many such images make a batch."""
    if model.data_preprocessor.device.type != 'cpu':
        return batch_size
    return min(max(CPU_BATCH_PIXELS // sample['inputs'][0].numel(), 1), batch_size)


def _windows(model: BaseDetector, samples: Iterable[Sample], most: int) -> Iterator[list[Sample]]:
    window, batches = [], 0.0
    for sample in samples:
        window.append(sample)
        batches += 1 / _fitting(model, sample, most)
        if batches >= WINDOW:
            yield window
            window, batches = [], 0.0
    yield window


def _batches(model: BaseDetector, window: list[Sample], most: int) -> Iterator[tuple[int, ...]]:
    """Positions in the window. Only images of one padded size go together."""
    divisor = getattr(model.data_preprocessor, 'pad_size_divisor', 1)
    by_size = defaultdict(list)
    for index, sample in enumerate(window):
        by_size[tuple(-(-side // divisor) for side in sample['inputs'].shape)].append(index)
    for indices in by_size.values():
        count = _fitting(model, window[indices[0]], most)
        yield from batched(indices, count)


@torch.no_grad()
def _run(model: BaseDetector, samples: list[Sample]) -> list[DetDataSample]:
    return model(**model.data_preprocessor(pseudo_collate(samples), False), mode='predict')
