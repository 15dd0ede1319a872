"""The one batched predictor."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from itertools import batched, product
from pathlib import Path
from typing import Any

import torch
from mmcv.transforms import Compose
from mmdet.models import BaseDetector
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
from .batches import Sample, predict_in_batches
from .cache_keys import fingerprint
from .image_loading import LOADING_KEYS, loading_as_labelled

LOADED_AT_ONCE = 64
Skip = Callable[[Any, InputError], None]
Image = str | Path | Mapping[str, Any]


class Predictor:
    """Runs any mmdet detector on image files.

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

    def predict(self, images: Sequence[Image], skip: Skip | None = None) -> Iterator[Detections]:
        """Yields the detections for each path or dataset record, in order and in its pixels.

        Args:
            skip: Is told of each image that cannot be read, which then gets no result.
        """
        if images:
            samples = self._load(images, self.pipeline, skip)
            yield from predict_in_batches(self.model, samples, self._tidy, self.batch_size)

    def _load(
        self, images: Sequence[Image], pipeline: Compose, skip: Skip | None
    ) -> Iterator[Sample]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for some in batched(images, LOADED_AT_ONCE):
                loads = [pool.submit(pipeline, image_record(image)) for image in some]
                wait(loads)  # On a CPU, loading beside the model would take its cores.
                for image, load in zip(some, loads, strict=True):
                    if skip and isinstance(fault := load.exception(), InputError):
                        skip(image, fault)
                    else:
                        yield load.result()

    def _tidy(self, sample: Any) -> Detections:
        found = sample.pred_instances.cpu()
        detections = Detections(clipped(found.bboxes, sample.ori_shape), found.scores, found.labels)
        # YOLO heads apply no threshold to the final score.
        return detections.select(found.scores >= (self.score_thr or 0))


def image_record(image: Image) -> dict[str, Any]:
    """What a test pipeline needs to load the image."""
    if isinstance(image, str | Path):
        image = dict(img_path=str(image))
    return {key: image[key] for key in ('img_path', *LOADING_KEYS) if key in image}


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
