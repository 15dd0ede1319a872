"""Runs images together where that is faster, and gives each the result that it would get alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.dataset import pseudo_collate

from ..branch.pixels import KEY

Sample = dict[str, Any]
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 8, 32
WINDOW = 8  # Images are sorted into batches within a window of this many batches.
CPU_BATCH_PIXELS = 700_000  # A larger batch's maps outgrow the CPU's caches, and run slower.
GPU_BYTES_A_PIXEL = 2000  # An estimate, not measured. A batch that does not fit is split.


@dataclass
class BatchLimit:
    images: int
    pixels: float

    @classmethod
    def of(cls, device: torch.device, images: int | None) -> BatchLimit:
        if device.type != 'cuda':
            return cls(images or CPU_BATCH_SIZE, CPU_BATCH_PIXELS)
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + unused
        return cls(images or GPU_BATCH_SIZE, free / GPU_BYTES_A_PIXEL)

    def fitting(self, sample: Sample) -> int:
        """How many such images make a batch."""
        return min(max(int(self.pixels // pixels_of(sample)), 1), self.images)


def pixels_of(sample: Sample) -> int:
    """Of the base's input, and of the steps' tiles."""
    views = sample['data_samples'].get(KEY, {}).values()
    return sample['inputs'][0].numel() + sum(tiles[1:, 0].numel() for tiles, _ in views)


def predict_in_batches[Result](
    model: BaseDetector,
    samples: Iterable[Sample],
    keep: Callable[[DetDataSample], Result],
    batch_size: int | None = None,
) -> Iterator[Result]:
    """What `keep` takes of the result for each output of a test pipeline, in order.

    For a GPU, another thread draws the next samples while the model runs.
    """
    device = model.data_preprocessor.device
    limit = BatchLimit.of(device, batch_size)
    windows = _windows(samples, limit)
    if device.type == 'cuda':
        pinned = ({**sample, 'inputs': sample['inputs'].pin_memory()} for sample in samples)
        windows = _one_ahead(_windows(pinned, limit))
        for part in model.data_preprocessor.modules():
            part._non_blocking = True
    for window in windows:
        found: dict[int, Result] = {}
        for batch in _batches(model, window, limit):
            results = _run_within_memory(model, [window[index] for index in batch], limit)
            found.update(zip(batch, map(keep, results), strict=True))
        yield from (found[index] for index in range(len(window)))


def _windows(samples: Iterable[Sample], limit: BatchLimit) -> Iterator[list[Sample]]:
    window, batches = [], 0.0
    for sample in samples:
        window.append(sample)
        batches += 1 / limit.fitting(sample)
        if batches >= WINDOW:
            yield window
            window, batches = [], 0.0
    yield window


def _one_ahead(windows: Iterator[list[Sample]]) -> Iterator[list[Sample]]:
    def following() -> list[Sample]:
        return next(windows, [])

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(following)
        while window := coming.result():
            coming = pool.submit(following)
            yield window


def _batches(
    model: BaseDetector, window: list[Sample], limit: BatchLimit
) -> Iterator[tuple[int, ...]]:
    """Positions in the window. Only images of one padded size go together."""
    divisor = getattr(model.data_preprocessor, 'pad_size_divisor', 1)
    by_size = defaultdict(list)
    for index, sample in enumerate(window):
        by_size[tuple(-(-side // divisor) for side in sample['inputs'].shape)].append(index)
    for indices in by_size.values():
        yield from batched(indices, limit.fitting(window[indices[0]]))


def _run_within_memory(
    model: BaseDetector, samples: list[Sample], limit: BatchLimit
) -> list[DetDataSample]:
    """A model may need more than we reckon. This batch is then halved, and so are later ones."""
    try:
        return _run(model, samples)
    except torch.OutOfMemoryError:
        if len(samples) == 1:
            raise
    half = len(samples) // 2
    limit.pixels = min(limit.pixels, half * pixels_of(samples[0]))
    halves = samples[:half], samples[half:]
    return [result for part in halves for result in _run_within_memory(model, part, limit)]


@torch.no_grad()
def _run(model: BaseDetector, samples: list[Sample]) -> list[DetDataSample]:
    return model(**model.data_preprocessor(pseudo_collate(samples), False), mode='predict')
