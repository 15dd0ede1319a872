"""Shows labelled images to a step's frozen parts, in batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from mmcv.transforms import Compose
from mmdet.structures import DetDataSample
from torch import Tensor

from ..branch.base import roi_width, run_base
from ..branch.detector import BranchedDetector
from ..branch.encoder import OWN
from ..branch.fit import Example
from ..branch.loss import PADDING, Truth
from ..branch.planning import Lesson
from ..branch.proposals import Proposals, padded_proposals
from ..branch.review import Review, Seen
from ..branch.settings import StepSettings
from ..branch.step import Sight
from ..branch.tiles import Tiles, fit_in, into_tiles, proposals_in
from ..branch.views import Windows, through_window
from ..core.detections import Detections
from ..core.recording import recording
from ..models.roi_heads.features import box_features
from .batches import predict_in_batches
from .predictor import image_record


def examples_of(
    model: BranchedDetector, settings: StepSettings, pipeline: Compose, lessons: Sequence[Lesson]
) -> Iterator[list[Example]]:
    """Each lesson's tiles, the whole first. A record's `window` is the part of it to show."""
    base, look, limits = model.base, settings.look, settings.proposals

    def look_on(inputs: Tensor, samples: list[DetDataSample]) -> Iterator[list[Example]]:
        needs_base = limits or look.encoder == OWN
        run = run_base(base, inputs, samples, rescale=True) if needs_base else None
        maps, places, counts = model.tiles(look, samples, run)
        proposals = padded_proposals(run, limits) if run and limits else None
        for index, sample in enumerate(samples):
            truth, own, features = _truth_of(sample, maps), None, None
            rows = slice(sum(counts[:index]), sum(counts[: index + 1]))
            tiles = Tiles(maps[rows], None if places is None else places[rows], [counts[index]])
            if run and proposals:
                own = proposals_in(Proposals(*(column[index, None] for column in proposals)), tiles)
                if roi_width(base):
                    levels = [level[index, None] for level in run.levels]
                    boxes = truth.boxes[0] * run.input_sides[index]
                    features = box_features(base.roi_head, levels, [boxes])[None].float()
            yield list(_by_tile(tiles, own, truth, features))

    return _shown(model, look_on, pipeline, lessons)


def _by_tile(
    tiles: Tiles, proposals: Proposals | None, truth: Truth, features: Tensor | None
) -> Iterator[Example]:
    homes = torch.zeros_like(truth.labels)
    if tiles.places is not None:  # Finer tiles come later.
        order = torch.arange(len(tiles.places), device=homes.device)[:, None]
        homes = (fit_in(into_tiles(truth.boxes, tiles.places)) * order).amax(dim=0, keepdim=True)
        truth = Windows.at(tiles.places).truth(truth)
    for at, maps in enumerate(tiles.maps):
        own = proposals and Proposals(*(c[at, proposals.scores[at] >= 0][None] for c in proposals))
        shown = truth.labels[at] != PADDING
        shown[-1] = True  # So that there always is a row.
        yield Example(
            Sight(maps[None], own if own and own.scores.numel() else None),
            Truth(*(column[at, shown][None] for column in truth)),
            homes[:, shown] == at,
            None if features is None else features[:, shown],
        )


def seen_by(
    model: BranchedDetector, review: Review, pipeline: Compose, lessons: Sequence[Lesson]
) -> Iterator[tuple[Seen, Truth]]:
    """What the model hands to one of its reviews, for each lesson."""

    def look_on(inputs: Tensor, samples: list[DetDataSample]) -> Iterator[tuple[Seen, Truth]]:
        with recording(review) as calls:
            model.predict(inputs, samples)
        maps, found = calls[0].input
        for at, sample in enumerate(samples):
            own = Detections(*(column[at, None] for column in found))
            yield Seen(maps[at, None], own), _truth_of(sample, maps)

    return _shown(model, look_on, pipeline, lessons)


def _truth_of(sample: DetDataSample, like: Tensor) -> Truth:
    return Truth(*(each.to(like.device) for each in sample.truth))


def _shown[Result](
    model: BranchedDetector,
    look_on: Callable[[Tensor, list[DetDataSample]], Iterator[Result]],
    pipeline: Compose,
    lessons: Sequence[Lesson],
) -> Iterator[Result]:
    load, *later = pipeline.transforms
    windowed = Compose([load, through_window, *later])

    def sample(lesson: Lesson) -> dict[str, Any]:
        loaded = windowed(dict(image_record(lesson.record), window=lesson.record.get('window')))
        loaded['data_samples'].set_metainfo(dict(truth=lesson.truth))
        return loaded

    def onlooker(inputs: Tensor, data_samples: list[DetDataSample], mode: str) -> list[Result]:
        return list(look_on(inputs, data_samples))

    onlooker.data_preprocessor = model.data_preprocessor  # type: ignore[attr-defined]
    return predict_in_batches(onlooker, map(sample, lessons), lambda result: result)
