import copy
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..checkpoint.migration import migrated_model, migrated_weights
from ..core import ClassList, InputError
from ..core.config_tree import Node, class_count, encoders_of
from ..core.detections import Detections
from .base import BaseRun, roi_width, run_base
from .encoder import OWN, TimmEncoder, own_maps
from .format2 import Format2Steps
from .loss import PADDING, Truth, head_losses
from .pixels import KEY, step_images
from .postprocess import HIDDEN, listed, padded, settle
from .proposals import padded_proposals
from .settings import Look, StepSettings
from .step import Sight, Step
from .views import shaken

Weights = dict[str, Tensor]


@MODELS.register_module()
class BranchedDetector(BaseDetector):
    """Any frozen detector, and the steps that add classes to it.

    Only the last step trains, and on maps, which `BranchHook` gives it. `IncFewRunner` writes this
    config from `branch` and `load_from`.

    Args:
        detector: The base's config, with the base's own class count.
        steps: Each step's `StepSettings` by its name, oldest first.
        base_classes: The names of all classes that come before those steps.
        format2: The steps that version 0.1 or 0.2 added to the base.
        parts: More keys of `detector`, such as `backbone`, which mmdet's tools look for here.
    """

    def __init__(
        self,
        detector: Node,
        steps: Mapping[str, Node] | Sequence[Node],
        base_classes: Sequence[str] = (),
        format2: Node | None = None,
        **parts: Any,
    ) -> None:
        added = migrated_model(dict(type='BranchedDetector', steps=steps, format2=format2))
        detector = {**detector, **parts}
        base = MODELS.build(copy.deepcopy(ConfigDict(detector))).eval()
        super().__init__(data_preprocessor=MapsOrImages(base.data_preprocessor))
        self.base, self._own_classes = base, class_count(detector)
        self._encoders = {name: TimmEncoder(name) for name in encoders_of(added) if name != OWN}
        self.encoders = nn.ModuleList(self._encoders.values())
        self.format2 = added['format2'] and Format2Steps(
            detector, base, self._encoders, **added['format2']
        )
        settings = {name: StepSettings.from_config(node) for name, node in added['steps'].items()}
        self.steps: Any = nn.ModuleDict(
            {name: Step(each, roi_width(base)) for name, each in settings.items()}
        )
        self.classes = ClassList.joined(
            map(ClassList, [base_classes, *(each.new_classes for each in settings.values())])
        )
        rivals = ~torch.eye(len(self.classes), dtype=torch.bool)
        for pair in (pair for each in settings.values() for pair in each.rivalry.overlapping):
            if not ClassList(pair) - self.classes:
                first, second = map(self.classes.index, pair)
                rivals[first, second] = rivals[second, first] = False
        self.register_buffer('rivals', rivals, persistent=False)
        self.requires_grad_(False)
        if self.steps:
            self.last_step.requires_grad_()

    @property
    def last_step(self) -> Step:
        return list(self.steps.values())[-1]

    @property
    def with_mask(self) -> bool:
        return self.base.with_mask

    def encoder(self, name: str) -> TimmEncoder:
        return self._encoders[name]

    def labels_of(self, step: Step) -> range:
        first = self.classes.index(step.settings.new_classes[0])
        return range(first, first + len(step.settings.new_classes))

    def init_weights(self) -> None:
        """A new step draws its weights as it is built, and all else is loaded."""

    def train(self, mode: bool = True) -> BranchedDetector:
        super().train(False)
        self.training = mode
        return self

    def inherit(self, stored: Weights, fresh: Weights, num_stored: int) -> Weights:
        """This model's weights, from those of the model before its last step."""
        follows = self.labels_of(self.last_step).start if self.steps else len(self.classes)
        if num_stored != follows:
            raise InputError(
                f'The last step follows {follows} classes; load_from has {num_stored}.'
            )
        if len(self.steps) == 1 and not self.format2:
            stored = {f'base.{key}': value for key, value in stored.items()}
        added = ('encoders.', f'steps.{list(self.steps)[-1]}.')
        return {key: value for key, value in fresh.items() if key.startswith(added)} | stored

    def _load_from_state_dict(self, weights: Weights, *args: Any, **kwargs: Any) -> None:
        """For mmdet's own loaders, which do not read a file through us."""
        migrated = migrated_weights(weights)
        weights.clear()
        weights.update(migrated)
        super()._load_from_state_dict(weights, *args, **kwargs)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return self.base.extract_feat(batch_inputs)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> NoReturn:
        raise NotImplementedError(
            "mode='tensor' cannot cover a model with added classes: their boxes are weighed "
            "against the base's. Use mode='predict'."
        )

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> Weights:
        """Takes reduced maps, with true boxes in shares of their sides and the step's labels."""
        head, true = self.last_step.head, [sample.gt_instances for sample in batch_data_samples]
        assert head
        truth = Truth(
            pad_sequence([each.bboxes for each in true], batch_first=True),
            pad_sequence([each.labels for each in true], batch_first=True, padding_value=PADDING),
        )
        with torch.autocast(batch_inputs.device.type, enabled=False):
            projected, truth = shaken(head.project, batch_inputs, truth)
            return head_losses(head, head(projected), truth)

    def maps(self, look: Look, samples: list[DetDataSample], run: BaseRun | None) -> Tensor:
        """The base must have run for a look at its own maps."""
        if look.encoder != OWN:
            images = step_images(samples, look.size, self.data_preprocessor.device)
            return self.encoder(look.encoder)(images, look)
        assert run
        return own_maps(run, look)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        """No step's boxes count against the limit of the base, or of another step."""
        samples = batch_data_samples
        run = run_base(self.base, batch_inputs, samples, rescale)
        from_base = self.format2(run, rescale) if self.format2 else run.found
        maps = cache(partial(self.maps, samples=samples, run=run))
        proposals = cache(partial(padded_proposals, run))
        known = padded(from_base)
        for step in self.steps.values():
            look, limits = step.settings.look, step.settings.proposals
            sight = Sight(maps(look), limits and proposals(limits))
            with torch.autocast(batch_inputs.device.type, enabled=False):
                known = self._joined(known, step, step(sight), run.output_sides)
        for sample in samples:
            for key in (KEY, 'pred_proposals'):  # The base's proposals say nothing of the steps'.
                sample.pop(key, None)
        return self.add_pred_to_datasample(samples, listed(known, from_base))

    def _joined(self, known: Detections, step: Step, new: Detections, sides: Tensor) -> Detections:
        settings, rules = step.settings, step.settings.rivalry
        # A class of few examples is too often wrong to be taken at its word.
        sure = rules.sure + (1 - rules.sure) * step.scarcity[new.labels]
        sure = torch.where((known.labels < self._own_classes)[:, None], sure[..., None], 1)
        boxes, labels = new.boxes * sides[:, None], new.labels + self.labels_of(step).start
        known, new = settle(known, Detections(boxes, new.scores, labels), self.rivals, sure, rules)
        new = new._replace(scores=torch.where(new.scores >= settings.score_thr, new.scores, HIDDEN))
        return Detections(*(torch.cat(pair, dim=1) for pair in zip(known, new, strict=True)))


class MapsOrImages(BaseDataPreprocessor):
    """Training takes maps as they are; all else goes through the base's preprocessor."""

    def __init__(self, of_base: BaseDataPreprocessor) -> None:
        super().__init__()
        self.of_base = of_base
        self.pad_size_divisor = getattr(of_base, 'pad_size_divisor', 1)

    def forward(self, data: dict[str, Any], training: bool = False) -> Any:
        return self.cast_data(data) if training else self.of_base(data, training)
