import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner
from rich.progress import track

from ...branch import fit
from ...branch.bank import MapBank
from ...branch.encoder import OWN
from ...branch.planning import Lesson, count_boxes, hold_back, lessons_of
from ...branch.prior import PLENTY_OF_BOXES, set_prior
from ...branch.step import Step
from ...branch.views import more_views
from ...datasets.records import records_of
from ...inference.examples import examples_of
from ...models.fast_inference import speed_up
from .detector import detector_of, image_pipeline_of

SAMPLED_VIEWS = 128  # For the principal components.


@HOOKS.register_module()
class BranchHook(Hook):
    """Does all the work of a `BranchedDetector`'s last step that is no iteration.

    Before training it encodes the views once, and fits the templates. It then puts maps into each
    batch, whose samples need only `img_path`. After the last iteration it fits the weights of the
    evidence. `IncFewRunner` adds this hook by itself.

    Args:
        encoder_weights: A file to take them from, in place of the hub.
        more_shots: Classes of earlier steps, whose templates take in the data's boxes.
        most_views: How many images and augmented views may be encoded.
    """

    priority = 'HIGH'

    def __init__(
        self,
        encoder_weights: str | None = None,
        more_shots: Sequence[str] = (),
        most_views: int | None = None,
    ) -> None:
        self.encoder_weights, self.more_shots = encoder_weights, list(more_shots)
        self.most_views = most_views
        self._held_back: list[Lesson] = []

    @torch.no_grad()
    def before_train(self, runner: Runner) -> None:
        model = detector_of(runner)
        name = model.last_step.settings.look.encoder
        if name != OWN and not (encoder := model.encoder(name)).has_weights:
            runner.logger.info(f'Loading {encoder.describe()}.')
            encoder.load_pretrained(self.encoder_weights)
        self._frozen = speed_up(copy.deepcopy(model).eval())
        self._pipeline = image_pipeline_of(runner)
        records = list(records_of(runner.train_dataloader.dataset))
        more = [] if runner._resume else [model.classes.index(name) for name in self.more_shots]
        for step in model.steps.values():
            labels, fresh = model.labels_of(step), not step.templates.counts.any()
            trains = step is model.last_step and runner.iter < runner.max_iters
            if wanted := [label for label in labels if fresh or trains or label in more]:
                lessons = lessons_of(records, labels, wanted, runner.seed)
                if trains:
                    self._prepare_training(runner, step, lessons, fresh)
                else:
                    self._fit_templates(step, lessons, fresh)

    def _examples(
        self, step: Step, lessons: Sequence[Lesson], proposes: bool = True
    ) -> Iterator[fit.Example]:
        settings = step.settings if proposes else replace(step.settings, proposals=None)
        return examples_of(self._frozen, settings, self._pipeline, lessons)

    def _fit_templates(self, step: Step, lessons: list[Lesson], fresh: bool) -> None:
        lessons = [lesson for lesson in lessons if lesson.labels]
        for example in track(self._examples(step, lessons), 'Building templates', len(lessons)):
            fit.add_to_templates(step, example)
        if fresh or not step.head:
            set_prior(step, step.templates.counts)

    def _prepare_training(
        self, runner: Runner, step: Step, lessons: list[Lesson], fresh: bool
    ) -> None:
        """A resumed run only encodes the views again."""
        head, look, boxes = step.head, step.settings.look, count_boxes(lessons)
        assert head
        most = self.most_views and max(self.most_views, len(boxes))
        plain, self._held_back = hold_back(lessons[:most])
        room = most and most - len(plain) - len(self._held_back)
        mirrored, others = more_views(plain, room, cheap=look.encoder == OWN, seed=runner.seed)
        proposed: list[bool] = []

        def plain_examples() -> Iterator[fit.Example]:
            """The base, which may be slow, proposes only where a class has few boxes."""
            rare = [any(boxes[label] < PLENTY_OF_BOXES for label in each.labels) for each in plain]
            streams = [
                self._examples(
                    step,
                    [each for each, flag in zip(plain, rare, strict=True) if flag == kind],
                    kind and fresh,
                )
                for kind in (False, True)
            ]
            for example in (next(streams[flag]) for flag in rare):
                if fresh:
                    fit.add_to_templates(step, example)
                    proposed.extend(fit.proposed(example))
                yield example

        views = [*mirrored, *plain, *others]
        examples = chain(
            self._examples(step, mirrored, False),
            plain_examples(),
            self._examples(step, others, False),
        )
        maps = iter(track((each.sight.maps.half() for each in examples), 'Encoding', len(views)))
        sample = list(islice(maps, SAMPLED_VIEWS))
        if fresh:
            fit.fit_reduction(head, sample)
            for buffer in head.buffers():
                dist.broadcast(buffer)
        pairs = head.reduce(torch.cat(sample[: 2 * len(mirrored)]).float())
        mirror = fit.fit_mirror(pairs[len(mirrored) :], pairs[: len(mirrored)])
        self._bank = MapBank(runner.work_dir, look.cells, mirror)
        for view, each in zip(views, chain(sample, maps), strict=True):
            self._bank.add(view.record['img_path'], head.reduce(each.float()), view.truth)
        if fresh:
            counts = torch.tensor([boxes[label] for label in range(len(boxes))])
            set_prior(step, counts, fmean(proposed or [0]))

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        data_batch.update(self._bank.batch([each.img_path for each in data_batch['data_samples']]))

    @torch.no_grad()
    def after_train_iter(self, runner: Runner, batch_idx: int, **kwargs: Any) -> None:
        if not self.is_last_train_iter(runner):
            return
        self._bank.close()
        step = detector_of(runner).last_step

        def held_back() -> Iterator[fit.Example]:
            examples = self._examples(step, self._held_back)
            for example in track(examples, 'Fitting the scores', len(self._held_back)):
                yield example
                fit.add_to_templates(step, example)  # Only once it has been judged.

        if self._held_back:
            fit.fit_scoring(step, held_back())
        for buffer in step.buffers():
            dist.broadcast(buffer)

    def after_train(self, runner: Runner) -> None:
        del self._frozen
        if not runner.max_iters:  # mmengine saves only after an iteration.
            for hook in runner.hooks:
                if isinstance(hook, CheckpointHook):
                    hook._save_checkpoint_with_step(runner, 0, meta=dict(epoch=0, iter=0))
