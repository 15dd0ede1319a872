"""The one batched predictor."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from ..checkpoint import fit_weights
from ..checkpoint.detector_file import DetectorFile
from ..checkpoint.own_model import build_model
from ..core import InputError
from ..core.config_tree import additions, final_test_cfg
from ..core.detections import Detections, clipped
from ..core.precision import has_bfloat16
from ..models.fast_inference import speed_up
from .batches import Sample, pixels_of, predict_in_batches
from .cache_keys import fingerprint
from .image_loading import LOADING_KEYS, loading_as_labelled

LOADED_AT_ONCE, PIXELS_AT_ONCE = 64, 100_000_000
Skip = Callable[[Any, InputError], None]
Image = str | Path | np.ndarray | Mapping[str, Any]


class Predictor:
    """Runs any mmdet detector on image files, or on arrays with blue first.

    A result never depends on the other images. The model is built on first use.

    Args:
        checkpoint: A file, URL or work dir.
        config: A config file, for a checkpoint that holds none.
        score_thr: Replaces the model's own score threshold.
        nms_iou: Replaces the IoU threshold of the model's final NMS.
        batch_size: The most images in a batch. Defaults to what suits the device.
        fast: Whether to `speed_up` the model, which may lower its precision.
    """

    def __init__(
        self,
        checkpoint: str | Path | DetectorFile,
        config: str | Path | None = None,
        score_thr: float | None = None,
        nms_iou: float | None = None,
        batch_size: int | None = None,
        device: str | None = None,
        fast: bool = True,
    ) -> None:
        file = (
            checkpoint
            if isinstance(checkpoint, DetectorFile)
            else DetectorFile.open(checkpoint, config)
        )
        self.checkpoint, self.classes = file.checkpoint, file.classes
        self.score_thr = score_thr
        self.batch_size = batch_size
        self.device = device or get_device()
        self.fast = fast
        self._steps = loading_as_labelled(file.test_pipeline)
        self._model_cfg = _with_thresholds(file.model, score_thr, nms_iou)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change a result: weights, settings or our version."""
        precision = self.fast and (self.device, has_bfloat16(self.device))
        settings = [self._model_cfg, self._steps, self.score_thr, precision]
        return fingerprint(settings, self.checkpoint.weights)

    @cached_property
    def model(self) -> BaseDetector:
        model = revert_sync_batchnorm(build_model(self._model_cfg))
        model.load_state_dict(fit_weights(self.checkpoint, model, self.classes))
        model = model.to(self.device).eval()
        return speed_up(model) if self.fast else model

    @cached_property
    def pipeline(self) -> Compose:
        with DefaultScope.overwrite_default_scope('mmdet'):
            return Compose(self._steps)

    def predict(self, images: Iterable[Image], skip: Skip | None = None) -> Iterator[Detections]:
        """Yields the detections for each path, array or dataset record, in order and in its pixels.

        Args:
            skip: Is told of each image that cannot be read, which then gets no result.
        """
        return self._run(images, skip, lambda sample: _boxes_of(self._tidy(sample)))

    def samples(self, images: Iterable[Image]) -> Iterator[DetDataSample]:
        """As `predict`, with all else that the model gives, such as masks."""
        return self._run(images, None, self._tidy)

    def _run[Result](
        self, images: Iterable[Image], skip: Skip | None, keep: Callable[[DetDataSample], Result]
    ) -> Iterator[Result]:
        waiting = iter(images)
        if first := list(islice(waiting, 2)):
            if len(first) == 1 and not skip:  # A live frame is not worth a thread.
                samples: Iterable[Sample] = [self.pipeline(image_record(first[0]))]
            else:
                samples = _load(chain(first, waiting), self.pipeline, skip)
            yield from predict_in_batches(self.model, samples, keep, self.batch_size)

    def _tidy(self, sample: DetDataSample) -> DetDataSample:
        found = sample.pred_instances.cpu()
        found.bboxes = clipped(found.bboxes, sample.ori_shape)
        # YOLO heads apply no threshold to the final score.
        sample.pred_instances = found[found.scores >= self.score_thr] if self.score_thr else found
        return sample


def _boxes_of(sample: DetDataSample) -> Detections:
    found = sample.pred_instances
    return Detections(found.bboxes, found.scores, found.labels)


def _load(images: Iterator[Image], pipeline: Compose, skip: Skip | None) -> Iterator[Sample]:
    count = threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        while some := list(islice(images, count)):
            loads = [pool.submit(pipeline, image_record(image)) for image in some]
            wait(loads)  # On a CPU, loading beside the model would take its cores.
            for image, load in zip(some, loads, strict=True):
                if skip and isinstance(fault := load.exception(), InputError):
                    skip(image, fault)
                    continue
                pixels = pixels_of(load.result()) + getattr(image, 'size', 0)
                count = max(min(PIXELS_AT_ONCE // pixels, LOADED_AT_ONCE), threads)
                yield load.result()


def image_record(image: Image) -> dict[str, Any]:
    """What a test pipeline needs to load the image."""
    if isinstance(image, np.ndarray):
        return dict(img=image, img_path=None)
    if isinstance(image, str | Path):
        image = dict(img_path=str(image))
    return {key: image[key] for key in ('img_path', *LOADING_KEYS) if key in image}


def check_threshold(score_thr: float | None) -> None:
    if score_thr is not None and not 0 <= score_thr <= 1:
        raise InputError(f'The score threshold must be from 0 to 1, not {score_thr}.')


def _with_thresholds(model: Any, score_thr: float | None, nms_iou: float | None) -> Any:
    model = copy.deepcopy(model)
    final = final_test_cfg(model)
    for node, key in product(
        [final, *additions(model)['steps'].values()], ('score_thr', 'conf_thr')
    ):
        # Never raised: some heads apply it to one factor of the score. `_tidy` has the last word.
        if score_thr is not None and key in node:
            node[key] = min(node[key], score_thr)
    if nms_iou is not None and final.get('nms'):
        final['nms']['iou_threshold'] = nms_iou
    return model
