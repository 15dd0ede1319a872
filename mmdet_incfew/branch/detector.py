import copy
from collections.abc import Callable, Mapping, Sequence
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

from ..checkpoint import Checkpoint
from ..checkpoint.migration import migrated_model, migrated_weights
from ..core import ClassList, InputError
from ..core.config_tree import Node, additions, class_count, encoders_of
from ..core.detections import HIDDEN, Detections
from .base import BaseRun, roi_width, run_base
from .encoder import OWN, TimmEncoder, own_maps
from .format2 import Format2Steps
from .loss import PADDING, Truth, head_losses
from .names import Names, labels_in, model_classes
from .pixels import KEY, step_images
from .postprocess import joined_tiles, listed, padded, settle, without_repeats
from .proposals import Proposals, padded_proposals
from .review import Review, Seen
from .settings import Look, ProposalLimits, ReviewSettings, settings_of
from .step import Sight, Step
from .tiles import Tiles, proposals_in
from .views import shaken

Weights = dict[str, Tensor]
TILES_AT_ONCE = 8


@MODELS.register_module()
class BranchedDetector(BaseDetector):
    """Any frozen detector, and the steps that add classes to it.

    Only the last step trains, and on maps, which `BranchHook` gives it. `IncFewRunner` writes this
    config from `branch` and `load_from`.

    Args:
        detector: The base's config, with the base's own class count.
        steps: Each step's settings by its name, oldest first.
        base_classes: The names of all classes that come before those steps, or None for one
            that was removed.
        format2: The steps that version 0.1 or 0.2 added to the base.
        parts: More keys of `detector`, such as `backbone`, which mmdet's tools look for here.
    """

    labels: Tensor
    rivals: Tensor

    def __init__(
        self,
        detector: Node,
        steps: Mapping[str, Node] | Sequence[Node],
        base_classes: Names = (),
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
        self.steps: Any = nn.ModuleDict()
        for name, node in added['steps'].items():
            reviews = isinstance(settings := settings_of(node), ReviewSettings)
            self.steps[name] = Review(settings) if reviews else Step(settings, roi_width(base))
        self.classes = model_classes(dict(added, base_classes=base_classes))
        self._number_classes(base_classes)
        self.requires_grad_(False)
        if self.steps:
            self.last_step.requires_grad_()

    def _number_classes(self, base_classes: Names) -> None:
        """Tables from each part's outputs to the model's labels, and of which labels are rivals."""
        labels = labels_in(self.classes, base_classes)
        self._relabels = labels != list(range(len(labels)))
        self._last_of_base = max(labels[: self._own_classes], default=-1)
        self.register_buffer('labels', torch.tensor(labels), persistent=False)
        rivals, earlier = ~torch.eye(len(self.classes), dtype=torch.bool), set(labels)
        for step in self.steps.values():
            step.register_buffer('labels', torch.tensor(own := self.labels_of(step)), False)
            if isinstance(step, Step):
                step.repeats = bool(earlier.intersection(own) - {-1})
                earlier.update(own)
                for pair in step.settings.rivalry.overlapping:
                    if not ClassList(pair) - self.classes:
                        first, second = map(self.classes.index, pair)
                        rivals[first, second] = rivals[second, first] = False
        self.register_buffer('rivals', rivals, persistent=False)

    @property
    def last_step(self) -> Any:
        return list(self.steps.values())[-1]

    @property
    def with_mask(self) -> bool:
        return self.base.with_mask

    def encoder(self, name: str) -> TimmEncoder:
        return self._encoders[name]

    def labels_of(self, step: Step | Review) -> list[int]:
        return labels_in(self.classes, step.settings.classes)

    def init_weights(self) -> None:
        """A new step draws its weights as it is built, and all else is loaded."""

    def train(self, mode: bool = True) -> BranchedDetector:
        super().train(False)
        self.training = mode
        return self

    def inherit(self, checkpoint: Checkpoint, stored: Weights, fresh: Weights) -> Weights:
        """This model's weights, from those of a model that may lack its last steps."""
        before, known = migrated_model(checkpoint.config.get('model') or {}), checkpoint.classes
        if not known or not self.classes or (known == self.classes and not before):
            return stored
        if ClassList(self.classes.names[: len(known)]) != known:
            raise InputError(
                f'The model has [{self.classes}], which does not begin with the classes of '
                f'{checkpoint.path}, [{known}].'
            )
        if not any(key.startswith('base.') for key in stored):
            stored = {f'base.{key}': value for key, value in stored.items()}
        had = additions(before)
        added = [f'steps.{name}.' for name in self.steps if name not in had['steps']]
        added += [
            f'encoders.{at}.' for at, n in enumerate(self._encoders) if n not in encoders_of(had)
        ]
        return {key: value for key, value in fresh.items() if key.startswith(tuple(added))} | stored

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

    def tiles(self, look: Look, samples: list[DetDataSample], run: BaseRun | None) -> Tiles:
        """The base must have run for a look at its own maps."""
        if look.encoder == OWN:
            assert run
            return Tiles(own_maps(run, look), None, [1] * len(samples))
        columns = list(zip(*step_images(samples, look.view), strict=True))
        images, places = (
            torch.cat(each).to(self.data_preprocessor.device, non_blocking=True) for each in columns
        )
        parts = images.split(max(len(samples), TILES_AT_ONCE))
        maps = torch.cat([self.encoder(look.encoder)(part, look) for part in parts])
        return Tiles(maps, places if look.tiles else None, list(map(len, columns[1])))

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        """No step's boxes count against the limit of the base, or of another step."""
        samples = batch_data_samples
        run = run_base(self.base, batch_inputs, samples, rescale)
        from_base = self.format2(run, rescale) if self.format2 else run.found
        found = self.after_base(
            padded(from_base),
            partial(self.tiles, samples=samples, run=run),
            partial(padded_proposals, run),
            run.output_sides,
        )
        for sample in samples:
            for key in (KEY, 'pred_proposals'):  # The base's proposals say nothing of the steps'.
                sample.pop(key, None)
        return self.add_pred_to_datasample(samples, listed(found, from_base))

    def after_base(
        self,
        known: Detections,
        tiles_for: Callable[[Look], Tiles],
        proposals_for: Callable[[ProposalLimits], Proposals],
        sides: Tensor,
    ) -> Detections:
        """The base's (B, N) boxes, followed by each step's. `sides` are (B, 4), of the images."""
        tiles_for, proposals_for = cache(tiles_for), cache(proposals_for)
        known = _relabelled(known, self.labels) if self._relabels else known
        for step in self.steps.values():
            tiles = tiles_for(step.settings.look)
            with torch.autocast(sides.device.type, enabled=False):
                if isinstance(step, Review):
                    known = _reviewed(known, step, tiles.maps, sides)
                    continue
                limits = step.settings.proposals
                new = step(Sight(tiles.maps, limits and proposals_in(proposals_for(limits), tiles)))
                known = self._joined(known, step, joined_tiles(new, tiles, step.settings), sides)
        return known

    def _joined(self, known: Detections, step: Any, new: Detections, sides: Tensor) -> Detections:
        settings, rules = step.settings, step.settings.rivalry
        of_one, of_ten, of_plenty = rules.sure
        sure = of_one + (of_ten - of_one) * step.templates.counts.log10().clamp(0, 1)
        sure = (of_plenty + (sure - of_plenty) * step.scarcity)[new.labels, None]
        new = _relabelled(new._replace(boxes=new.boxes * sides[:, None]), step.labels)
        known, new = settle(
            known, new, self.rivals, known.labels <= self._last_of_base, sure, rules
        )
        new = new._replace(scores=torch.where(new.scores >= settings.score_thr, new.scores, HIDDEN))
        if step.repeats:
            known, new = without_repeats(known, new, rules.iou)
        return Detections(*(torch.cat(pair, dim=1) for pair in zip(known, new, strict=True)))


def _relabelled(found: Detections, labels: Tensor) -> Detections:
    labels = labels[found.labels]
    return Detections(found.boxes, torch.where(labels < 0, HIDDEN, found.scores), labels.relu())


def _reviewed(known: Detections, review: Any, maps: Tensor, sides: Tensor) -> Detections:
    matches = known.labels[..., None] == review.labels
    labels = torch.where(matches.any(dim=2), matches.int().argmax(dim=2), -1)
    boxes = (known.boxes / sides[:, None]).clamp(0, 1)
    return known._replace(scores=review(Seen(maps, Detections(boxes, known.scores, labels))))


class MapsOrImages(BaseDataPreprocessor):
    """Training takes maps as they are; all else goes through the base's preprocessor."""

    def __init__(self, of_base: BaseDataPreprocessor) -> None:
        super().__init__()
        self.of_base = of_base
        self.pad_size_divisor = getattr(of_base, 'pad_size_divisor', 1)

    def forward(self, data: dict[str, Any], training: bool = False) -> Any:
        return self.cast_data(data) if training else self.of_base(data, training)
