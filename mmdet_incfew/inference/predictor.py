"""The one batched predictor."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmcv.transforms import Compose
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import Tensor

from ..checkpoint import fit_weights, read_checkpoint
from ..checkpoint.embedded_config import check_registered_types
from ..core import InputError
from ..core.config_tree import set_class_count, source_datasets, type_name, walk
from ..version import __version__
from .image_loading import loading_as_labelled

# Images are sorted into batches within a window of this many batches.
WINDOW = 8
IMAGE_KEYS = ('img_path', 'labelled_shape')


class Detections(NamedTuple):
    """One image's (N, 4) corner boxes in its own pixels, (N,) scores and (N,) labels."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor

    def select(self, keep: Tensor) -> 'Detections':
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep])


class Predictor:
    """Runs any mmdet detector on image files.

    Only images of one padded size share a batch, so a result never depends on the other images.
    The model is built on first use.

    Args:
        checkpoint: A file, URL or work dir.
        config: A config file, for a checkpoint that holds none.
        score_thr: Replaces the model's own score threshold.
        nms_iou: Replaces the IoU threshold of the model's final NMS.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        config: str | Path | None = None,
        score_thr: float | None = None,
        nms_iou: float | None = None,
        batch_size: int = 8,
        device: str | None = None,
    ) -> None:
        self.checkpoint = read_checkpoint(checkpoint)
        self.classes = self.checkpoint.named_classes()
        self.score_thr = score_thr
        self.batch_size = batch_size
        self.device = device or get_device()
        cfg = Config.fromfile(config) if config else self.checkpoint.config
        self._steps = image_steps(cfg)
        if 'model' not in cfg or not self._steps:
            raise InputError(
                f'{config or self.checkpoint.path} holds no mmdet 3 config with a model and a test '
                'pipeline. Give that config as a file.'
            )
        self._model_cfg = _for_inference(cfg.model, len(self.classes), score_thr, nms_iou)
        if not config:
            check_registered_types([self._model_cfg, self._steps], self.checkpoint.path)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change a result: weights, settings or our version."""
        settings = [__version__, self._model_cfg, self._steps, self.score_thr]
        digest = hashlib.sha256(repr(settings).encode())
        for key, weight in sorted(self.checkpoint.weights.items()):
            digest.update(key.encode())
            digest.update(weight.contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    @cached_property
    def model(self) -> BaseDetector:
        # Building draws random weights, which must not shift a training run's random stream.
        with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope('mmdet'):
            model = revert_sync_batchnorm(MODELS.build(copy.deepcopy(self._model_cfg)))
        model.load_state_dict(fit_weights(self.checkpoint, model, self.classes))
        return model.to(self.device).eval()

    def predict(self, images: Sequence[str | Path | Mapping[str, Any]]) -> Iterator[Detections]:
        """Yields the detections for each path or dataset record, in order."""
        with DefaultScope.overwrite_default_scope('mmdet'):
            pipeline = Compose(self._steps)
        window = WINDOW * self.batch_size
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(images), window):
                records = map(image_record, images[start : start + window])
                yield from self._predict_window(list(pool.map(pipeline, records)))

    def _predict_window(self, samples: list[dict[str, Any]]) -> list[Detections]:
        divisor = getattr(self.model.data_preprocessor, 'pad_size_divisor', 1)
        by_size = defaultdict(list)
        for index, sample in enumerate(samples):
            by_size[tuple(-(-side // divisor) for side in sample['inputs'].shape)].append(index)
        found: dict[int, Detections] = {}
        for indices in by_size.values():
            for start in range(0, len(indices), self.batch_size):
                batch = indices[start : start + self.batch_size]
                found.update(zip(batch, self._run([samples[i] for i in batch]), strict=True))
        return [found[index] for index in range(len(samples))]

    @torch.no_grad()
    def _run(self, samples: list[dict[str, Any]]) -> Iterable[Detections]:
        batch = self.model.data_preprocessor(pseudo_collate(samples), False)
        inputs = batch['inputs'].contiguous(memory_format=torch.channels_last)
        return list(map(self._tidy, self.model(inputs, batch['data_samples'], mode='predict')))

    def _tidy(self, sample: Any) -> Detections:
        found = sample.pred_instances.cpu()
        height, width = sample.ori_shape
        # YOLO heads leave their boxes unclipped, and apply no threshold to the final score.
        boxes = found.bboxes.clamp(min=0).minimum(torch.tensor([width, height, width, height]))
        detections = Detections(boxes, found.scores, found.labels)
        return detections.select(found.scores >= (self.score_thr or 0))


def image_steps(cfg: Config) -> list[Any]:
    """The config's test pipeline, for images without annotations. Empty if it has none."""
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
    steps = source_datasets(loader['dataset'])[0].get('pipeline', ()) if loader else ()
    return loading_as_labelled(step for step in steps if type_name(step) != 'LoadAnnotations')


def image_record(image: str | Path | Mapping[str, Any]) -> dict[str, Any]:
    """What a test pipeline needs to load the image."""
    if isinstance(image, str | Path):
        image = dict(img_path=str(image))
    return {key: image[key] for key in IMAGE_KEYS if key in image}


def _for_inference(
    model: Any, num_classes: int, score_thr: float | None, nms_iou: float | None
) -> Any:
    model = copy.deepcopy(model)
    set_class_count(model, num_classes)
    for node in walk(model):
        if node.get('init_cfg'):
            node['init_cfg'] = None
    test_cfg = model.get('test_cfg') or {}
    final = test_cfg.get('rcnn', test_cfg)
    if score_thr is not None and 'score_thr' in final:
        final['score_thr'] = min(final['score_thr'], score_thr)
    if nms_iou is not None and final.get('nms'):
        final['nms']['iou_threshold'] = nms_iou
    return model
