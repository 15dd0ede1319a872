import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import torch
from mmdet.registry import DATASETS, HOOKS
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner
from rich.progress import track

from ...branch import fit
from ...branch.bank import MapBank
from ...branch.encoder import OWN
from ...branch.guessing import guessed_truth, labelling_point
from ...branch.planning import Lesson, count_boxes, hold_back, lessons_of, tiles_an_image
from ...branch.prior import PLENTY_OF_BOXES, set_prior, trust_in_base
from ...branch.review import Review
from ...branch.step import Step
from ...branch.views import count_views, more_views, repeats_for
from ...core.config_tree import Node
from ...datasets.image_checks import check_pixels, shared_images
from ...datasets.readers.annotations import Record
from ...datasets.records import records_of
from ...inference.examples import examples_of, seen_by
from ...models.fast_inference import speed_up
from .detector import detector_of, image_pipeline_of

SAMPLED_VIEWS = 128  # For the principal components.
REVIEWED_IMAGES = 600
BEFORE_UNLABELLED = 'before_unlabelled.pth'


@HOOKS.register_module()
class BranchHook(Hook):
    """Does all the work of a `BranchedDetector`'s new steps that is no iteration.

    Before training it encodes the views once, and fits the templates. It then puts maps into each
    batch, whose samples need only `img_path`. After the last iteration it fits the weights of the
    evidence. `IncFewRunner` adds this hook by itself, and fills its arguments from `branch`.

    Args:
        encoder_weights: A file to take them from, in place of the hub.
        review: The name of a new step that is a `Review`.
    """

    priority = 'HIGH'

    def __init__(
        self,
        encoder_weights: str | None = None,
        more_shots: Sequence[str] = (),
        most_views: int | None = None,
        thorough: bool = False,
        review: str | None = None,
        unlabelled: Node | None = None,
    ) -> None:
        self.encoder_weights, self.more_shots = encoder_weights, list(more_shots)
        self.most_views, self.thorough, self.review = most_views, thorough, review
        self.unlabelled = unlabelled
        self._held_back: list[Lesson] = []
        self._to_label: list[Record] = []

    @torch.no_grad()
    def before_train(self, runner: Runner) -> None:
        model = detector_of(runner)
        records = list(records_of(runner.train_dataloader.dataset))
        if self.unlabelled:
            check_pixels(images := list(records_of(DATASETS.build(self.unlabelled))))
            _, labelled = shared_images(records, images)
            self._to_label = [each for each in images if each['img_path'] not in labelled]
        name = model.last_step.settings.look.encoder
        if name != OWN and not (encoder := model.encoder(name)).has_weights:
            runner.logger.info(f'Loading {encoder.describe()}.')
            encoder.load_pretrained(self.encoder_weights)
        self._frozen = speed_up(copy.deepcopy(model).eval())
        self._pipeline = image_pipeline_of(runner)
        if self.review and not runner._resume:
            self._fit_review(model.steps[self.review], records, runner.seed)
        more = [] if runner._resume else [model.classes.index(name) for name in self.more_shots]
        for step in (each for each in model.steps.values() if isinstance(each, Step)):
            labels, fresh = model.labels_of(step), not step.templates.counts.any()
            trains = step is model.last_step and runner.iter < runner.max_iters
            if wanted := [label for label in labels if fresh or trains or label in more]:
                lessons = lessons_of(records, labels, wanted, runner.seed)
                if trains:
                    self._prepare_training(runner, step, lessons, fresh)
                else:
                    self._fit_templates(step, lessons, fresh)

    def _fit_review(self, review: Review, records: list[Record], seed: int) -> None:
        labels = self._frozen.labels_of(review)
        lessons = lessons_of(records, labels, labels, seed)[:REVIEWED_IMAGES]
        seen = seen_by(self._frozen, self._frozen.steps[self.review], self._pipeline, lessons)
        review.fit(track(seen, 'Finding false alarms', len(lessons)))

    def _examples(
        self, step: Step, lessons: Sequence[Lesson], proposes: bool = True
    ) -> Iterator[list[fit.Example]]:
        settings = step.settings if proposes else replace(step.settings, proposals=None)
        return examples_of(self._frozen, settings, self._pipeline, lessons)

    def _fit_templates(self, step: Step, lessons: list[Lesson], fresh: bool) -> None:
        lessons = [lesson for lesson in lessons if lesson.labels]
        for tiles in track(self._examples(step, lessons), 'Building templates', len(lessons)):
            for example in tiles:
                fit.add_to_templates(step, example)
        if fresh or not step.head:
            set_prior(step, step.templates.counts.clamp(min=1))

    def _prepare_training(
        self, runner: Runner, step: Step, lessons: list[Lesson], fresh: bool
    ) -> None:
        """A resumed run only encodes the views again."""
        head, look, boxes = step.head, step.settings.look, count_boxes(lessons)
        assert head
        most = self.most_views and max(self.most_views, len(boxes))
        plain, self._held_back = hold_back(lessons[:most])
        tiles = tiles_an_image([each.record for each in plain], look)
        count = count_views(len(plain), repeats_for(look.encoder == OWN, self.thorough), tiles)
        count = min(count, most - len(self._held_back)) if most else count
        mirrored, others = more_views(plain, count - len(plain), runner.seed)
        proposed: list[bool] = []

        def plain_examples() -> Iterator[list[fit.Example]]:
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
            for tiles in (next(streams[flag]) for flag in rare):
                for example in tiles if fresh else ():
                    fit.add_to_templates(step, example)
                    proposed.extend(fit.proposed(example))
                yield tiles

        views = [*mirrored, *plain, *others]
        examples = chain(
            self._examples(step, mirrored, False),
            plain_examples(),
            self._examples(step, others, False),
        )
        encoded = (
            (view.record['img_path'], [(each.sight.maps.half(), each.truth) for each in tiles])
            for view, tiles in zip(views, track(examples, 'Encoding', len(views)), strict=True)
        )
        sample = list(islice(encoded, max(round(SAMPLED_VIEWS / tiles), 2 * len(mirrored))))
        if fresh:
            fit.fit_reduction(head, [maps for _, tiles in sample for maps, _ in tiles])
            for buffer in head.buffers():
                dist.broadcast(buffer)
        wholes = [tiles[0][0] for _, tiles in sample[: 2 * len(mirrored)]]
        turned, unturned = head.reduce(torch.cat(wholes).float()).chunk(2)
        self._bank = MapBank(runner.work_dir, look.cells, fit.fit_mirror(unturned, turned))
        for path, rows in chain(sample, encoded):
            for maps, truth in rows:
                self._bank.add(path, head.reduce(maps.float()), truth)
        if fresh:
            counts = torch.tensor([boxes[label] for label in range(len(boxes))])
            set_prior(step, counts, trust_in_base(proposed))

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self._to_label and runner.iter >= labelling_point(runner.max_iters):
            self._label(runner, [Lesson.of(record, (), ()) for record in self._to_label])
            self._to_label = []
        data_batch.update(self._bank.batch([each.img_path for each in data_batch['data_samples']]))

    @torch.no_grad()
    def _label(self, runner: Runner, lessons: list[Lesson]) -> None:
        """A resumed run labels again, with the step as it is by then."""
        step = detector_of(runner).last_step
        counts = torch.zeros_like(step.templates.counts)
        images = track(self._examples(step, lessons), 'Labelling', len(lessons))
        for example in chain.from_iterable(images):
            truth = guessed_truth(step(example.sight))
            self._bank.add(None, step.head.reduce(example.sight.maps), truth)
            counts += truth.labels[truth.labels >= 0].bincount(minlength=len(counts))
        boxes = dict(zip(step.settings.classes, counts.tolist(), strict=True))
        runner.logger.info(f'Model-labelled boxes in {len(lessons)} images: {boxes}')
        if runner.iter == labelling_point(runner.max_iters):
            meta = dict(epoch=runner.epoch, iter=runner.iter, model_labelled=boxes)
            runner.save_checkpoint(
                runner.work_dir, BEFORE_UNLABELLED, save_optimizer=False, meta=meta, by_epoch=False
            )

    @torch.no_grad()
    def after_train_iter(self, runner: Runner, batch_idx: int, **kwargs: Any) -> None:
        if not self.is_last_train_iter(runner):
            return
        self._bank.close()
        step = detector_of(runner).last_step

        def held_back() -> Iterator[fit.Example]:
            images = self._examples(step, self._held_back)
            for tiles in track(images, 'Fitting the scores', len(self._held_back)):
                yield from tiles
                for example in tiles:  # Only once they have been judged.
                    fit.add_to_templates(step, example)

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
