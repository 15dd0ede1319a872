import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ...checkpoint import read_checkpoint
from ...checkpoint.detector_file import image_steps
from ...core import InputError
from ...core.caches import cache_entry, unusable_cache
from ...core.files import replacing
from ...core.verifier import share_centres
from ...datasets.readers.annotations import Record
from ...datasets.records import classes_of, records_of
from ...inference.cache_keys import fingerprint, image_key
from ...inference.examples import collect_examples, count_boxes
from ...models.detectors.branched_detector import BranchedDetector
from ...models.detectors.branches import build_branch
from ...models.fast_inference import speed_up
from ...models.layers.encoders import OWN
from .detector import detector_of, image_pipeline_of

TEMPLATE_IMAGES = 100


@HOOKS.register_module()
class BranchHook(Hook):
    """Readies a `BranchedDetector`'s last step: its encoder, its verifier and its teacher.

    None of them depends on what the branch learns, so this is done once, before training, and
    every checkpoint is whole. `IncFewRunner` adds this hook by itself.

    Args:
        encoder_weights: A file to take them from, in place of the hub.
        more_shots: Labels of earlier steps' classes, whose templates take in the data's boxes.
        template_images: The most images of each class that templates are built from.
    """

    priority = 'HIGH'

    def __init__(
        self,
        encoder_weights: str | None = None,
        more_shots: Sequence[int] = (),
        template_images: int = TEMPLATE_IMAGES,
    ) -> None:
        self.encoder_weights = encoder_weights
        self.more_shots, self.template_images = list(more_shots), template_images

    def before_train(self, runner: Runner) -> None:
        model = detector_of(runner)
        step = model.steps[-1]
        if step.encoder != OWN and not (encoder := model.encoder(step.encoder)).has_weights:
            runner.logger.info(f'Loading {encoder.describe()}.')
            encoder.load_pretrained(self.encoder_weights)
        fast = speed_up(copy.deepcopy(model).eval())
        if not runner._resume:
            if dist.is_main_process():
                with torch.random.fork_rng(devices=[]):  # A warm cache must not shift later draws.
                    self._fit_once(model, fast, runner)
            for tensor in model.verifiers.state_dict().values():
                dist.broadcast(tensor)
        if runner.max_iters:
            model.helpers['backbone'] = fast.backbone
            if kept := step.labels.start - model.branch_labels(step.branch).start:
                model.helpers['teacher'] = _branch_before(runner, step.branch, kept)

    def after_train(self, runner: Runner) -> None:
        detector_of(runner).helpers.clear()
        if not runner.max_iters:  # mmengine saves only after an iteration.
            for hook in runner.hooks:
                if isinstance(hook, CheckpointHook):
                    hook._save_checkpoint_with_step(runner, 0, meta=dict(epoch=0, iter=0))

    def _fit_once(self, model: BranchedDetector, fast: BranchedDetector, runner: Runner) -> None:
        records = list(records_of(runner.train_dataloader.dataset))
        data = [(image_key(record), record['instances']) for record in records]
        tensors = {k: v for k, v in model.state_dict().items() if not k.startswith('branches.')}
        tensors['draws'] = torch.get_rng_state()
        settings = [runner.cfg.model, image_steps(runner.cfg), self.more_shots]
        key = fingerprint([*settings, self.template_images, data], tensors)
        saved = cache_entry('verifiers', f'{key}.safetensors')
        try:
            if saved.is_file():
                model.verifiers.load_state_dict(load_file(saved))
                return
            self._fit(model, fast, runner, records)
            with replacing(saved) as partial:
                save_file(model.verifiers.state_dict(), partial)
        except (OSError, SafetensorError) as error:
            raise unusable_cache(saved, error) from error

    def _fit(
        self, model: BranchedDetector, fast: BranchedDetector, runner: Runner, records: list[Record]
    ) -> None:
        pipeline, boxes = image_pipeline_of(runner), count_boxes(records)
        steps = list(zip(model.steps, model.verifiers, strict=True))
        for step, verifier in steps:
            fresh = not verifier.fitted
            labels = [label for label in step.labels if fresh or label in self.more_shots]
            if absent := [label for label in labels if not boxes[label]]:
                name = classes_of(runner.train_dataloader.dataset)[absent[0]]
                raise InputError(f'The training data has no plain box of {name!r}.')
            if counts := {label: boxes[label] for label in labels}:
                examples = collect_examples(
                    fast, step, counts, pipeline, records, self.template_images
                )
                if fresh:
                    verifier.fit(examples, list(counts.values()))
                else:
                    verifier.add_shots(examples)
        if (last := model.steps[-1]).overrules and model.verifiers[-1].few.scarcity.any():
            alike = [v for step, v in steps if step.encoder == last.encoder and step.overrules]
            share_centres(alike)


def _branch_before(runner: Runner, index: int, num_classes: int) -> Any:
    """The branch as it was before it gained the last step's classes."""
    prefix, weights = f'branches.{index}.', read_checkpoint(runner.cfg.load_from).weights
    branch = build_branch(runner.cfg.model.detector, num_classes)
    branch.load_state_dict({key: weights[prefix + key] for key in branch.state_dict()})
    return speed_up(branch.to(detector_of(runner).data_preprocessor.device).eval())
