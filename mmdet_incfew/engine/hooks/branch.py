from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from mmcv.transforms import Compose
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.dataset import pseudo_collate
from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.progress import track
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ...checkpoint import read_checkpoint
from ...checkpoint.detector_file import image_steps
from ...core import InputError
from ...core.files import replacing
from ...core.verifier import Example
from ...datasets.readers.annotations import Record
from ...datasets.records import records_of, true_corners
from ...inference.cache_keys import cache_folder, fingerprint, image_key, unusable_cache
from ...inference.predictor import image_record
from ...models.detectors.branched_detector import BranchedDetector
from ...models.detectors.branches import build_branch
from ...models.detectors.image_view import ImageView
from ...models.layers.encoders import OWN
from .detector import detector_of, image_pipeline_of

MOST_IMAGES, FEWEST_IMAGES = 200, 10  # Of each class.
MAP_BYTES = 2e9  # Past this, fewer images of each class are used.
RIVALS, WEAKEST_RIVAL = 8, 0.02  # The base's own boxes in an image, as counter-examples.


@HOOKS.register_module()
class BranchHook(Hook):
    """Readies a `BranchedDetector`'s last step: its encoder, its verifier and its teacher.

    None of them depends on what the branch learns, so this is done once, before training, and
    every checkpoint is whole. `IncFewRunner` adds this hook by itself.

    Args:
        encoder_weights: A file to take them from, in place of the hub.
    """

    priority = 'HIGH'

    def __init__(self, encoder_weights: str | None = None) -> None:
        self.encoder_weights = encoder_weights

    def before_train(self, runner: Runner) -> None:
        model = detector_of(runner)
        step = model.steps[-1]
        if step.encoder != OWN and not (encoder := model.encoder(step.encoder)).has_weights:
            runner.logger.info(f'Loading {encoder.describe()}.')
            encoder.load_pretrained(self.encoder_weights)
        if kept := step.labels.start - model.branch_labels(step.branch).start:
            model.learn_from(_branch_before(runner, step.branch, kept))
        if model.verifiers[-1].fitted:  # A resumed run.
            return
        if dist.is_main_process():
            with torch.random.fork_rng(devices=[]):  # A warm cache must not shift later draws.
                _fit_once(model.eval(), runner)
            model.train()
        for tensor in model.verifiers[-1].state_dict().values():
            dist.broadcast(tensor)


def _fit_once(model: BranchedDetector, runner: Runner) -> None:
    verifier, records = model.verifiers[-1], list(records_of(runner.train_dataloader.dataset))
    data = [(image_key(record), record['instances']) for record in records]
    tensors = {k: v for k, v in model.state_dict().items() if not k.startswith('branches.')}
    tensors['draws'] = torch.get_rng_state()
    key = fingerprint([runner.cfg.model, image_steps(runner.cfg), data], tensors)
    saved = cache_folder() / 'verifiers' / f'{key}.safetensors'
    try:
        if saved.is_file():
            verifier.load_state_dict(load_file(saved))
            return
        verifier.fit(list(_examples(model, image_pipeline_of(runner), records)))
        with replacing(saved) as partial:
            save_file(verifier.state_dict(), partial)
    except (OSError, SafetensorError) as error:
        raise unusable_cache(saved, error) from error


def _branch_before(runner: Runner, index: int, num_classes: int) -> Any:
    prefix, weights = f'branches.{index}.', read_checkpoint(runner.cfg.load_from).weights
    branch = build_branch(runner.cfg.model.detector, num_classes)
    branch.load_state_dict({key: weights[prefix + key] for key in branch.state_dict()})
    return branch.to(detector_of(runner).data_preprocessor.device)


def _examples(
    model: BranchedDetector, pipeline: Compose, records: list[Record]
) -> Iterator[Example]:
    labels = model.steps[-1].labels
    map_bytes = _example(model, pipeline, records[0]).features.nbytes
    most = int(min(max(MAP_BYTES / map_bytes / (len(labels) + 1), FEWEST_IMAGES), MOST_IMAGES))
    for record in track(_choose(records, labels, most), 'Building templates'):
        yield _example(model, pipeline, record)


def _choose(records: Iterable[Record], labels: range, most: int) -> list[Record]:
    """Enough images that each class is in `most`, and as many again that hold none of them."""
    taken: Counter[int | None] = Counter()
    chosen: dict[str, Record] = {}
    for record in records:
        plain = (box for box in record['instances'] if not box['ignore_flag'])
        held = {box['bbox_label'] for box in plain if box['bbox_label'] in labels} or {None}
        if record['img_path'] not in chosen and any(taken[label] < most for label in held):
            chosen[record['img_path']] = record
            taken.update(held)
    if absent := [label for label in labels if not taken[label]]:
        raise InputError(f'The training data has no plain box of class number {absent[0]}.')
    return list(chosen.values())


@torch.no_grad()
def _example(model: BranchedDetector, pipeline: Compose, record: Record) -> Example:
    batch = model.data_preprocessor(pseudo_collate([pipeline(image_record(record))]), False)
    maps = model.extract_feat(batch['inputs'].contiguous(memory_format=torch.channels_last))
    (sample,) = model.base.predict(maps, batch['data_samples'])
    view = ImageView(model, batch['inputs'][0], [level[0] for level in maps], sample)
    size, step, found = view.size(), model.steps[-1], sample.pred_instances

    boxes = true_corners(record['instances']).to(size) / size
    labels, ignored = (
        torch.tensor([box[key] for box in record['instances']], device=size.device).long()
        for key in ('bbox_label', 'ignore_flag')
    )
    own = labels >= step.labels.start
    plain = own & (ignored == 0)
    rivals = (found.bboxes[found.scores >= WEAKEST_RIVAL][:RIVALS] / size).clamp(0, 1)
    return Example(
        view.features(step.encoder).half(),
        boxes[plain],
        labels[plain] - step.labels.start,
        boxes[own & ~plain],
        torch.cat([boxes[~own], rivals]),
    )
