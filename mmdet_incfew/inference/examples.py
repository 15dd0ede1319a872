"""Shows labelled images to a step's frozen parts, in batches."""

from collections.abc import Iterator, Sequence
from typing import Any

from mmcv.transforms import Compose
from mmdet.structures import DetDataSample
from torch import Tensor

from ..branch.base import roi_width, run_base
from ..branch.detector import BranchedDetector
from ..branch.encoder import OWN
from ..branch.fit import Example
from ..branch.loss import Truth
from ..branch.planning import Lesson
from ..branch.proposals import Proposals, padded_proposals
from ..branch.settings import StepSettings
from ..branch.step import Sight
from ..branch.views import through_window
from ..models.roi_heads.features import box_features
from .batches import predict_in_batches
from .predictor import image_record


def examples_of(
    model: BranchedDetector, settings: StepSettings, pipeline: Compose, lessons: Sequence[Lesson]
) -> Iterator[Example]:
    """In order. A record's `window` is the part of its image to show."""
    load, *later = pipeline.transforms
    windowed = Compose([load, through_window, *later])

    def sample(lesson: Lesson) -> dict[str, Any]:
        loaded = windowed(dict(image_record(lesson.record), window=lesson.record.get('window')))
        loaded['data_samples'].set_metainfo(dict(truth=lesson.truth))
        return loaded

    onlooker: Any = _Onlooker(model, settings)
    return predict_in_batches(onlooker, map(sample, lessons), lambda example: example)


class _Onlooker:
    """Stands for the model, and gives examples in place of detections."""

    def __init__(self, model: BranchedDetector, settings: StepSettings) -> None:
        self.model, self.settings, self.data_preprocessor = model, settings, model.data_preprocessor

    def __call__(
        self, inputs: Tensor, data_samples: list[DetDataSample], mode: str
    ) -> list[Example]:
        base, look, limits = self.model.base, self.settings.look, self.settings.proposals
        needs_base = limits or look.encoder == OWN
        run = run_base(base, inputs, data_samples, rescale=True) if needs_base else None
        maps = self.model.maps(look, data_samples, run)
        proposals = padded_proposals(run, limits) if run and limits else None
        examples = []
        for index, sample in enumerate(data_samples):
            truth, own, features = (
                Truth(*(each.to(maps.device) for each in sample.truth)),
                None,
                None,
            )
            if run and proposals:
                real = proposals.scores[index] >= 0
                own = Proposals(*(column[index, real][None] for column in proposals))
                if roi_width(base):
                    levels = [level[index, None] for level in run.levels]
                    boxes = truth.boxes[0] * run.input_sides[index]
                    features = box_features(base.roi_head, levels, [boxes])[None].float()
            examples.append(Example(Sight(maps[index, None], own), truth, features))
        return examples
