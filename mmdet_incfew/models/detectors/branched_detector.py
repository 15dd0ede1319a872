import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...checkpoint.growth import grow_rows
from ...core import InputError
from ...core.config_tree import Node, class_count, final_test_cfg
from ...core.detections import Detections, overruled
from ...core.evidence import OWN_TRUST, PRETRAINED_TRUST
from ...core.few_shots import FewShots
from ...core.label_selection import has_area
from ...core.verifier import Verifier
from ..layers.encoders import OWN, TimmEncoder, own_features
from .base_proposals import Proposals, detect_and_propose, roi_width
from .branches import branch_losses, build_branch
from .candidates import gather_candidates
from .growth_steps import GrowthStep, number_steps
from .image_view import ImageView

Weights = dict[str, Tensor]


@MODELS.register_module()
class BranchedDetector(BaseDetector):
    """A frozen detector, with branches that propose new classes and templates that verify them.

    Only the last branch trains. `IncFewRunner` writes this config from `branch` and `load_from`.

    Args:
        detector: The base's config, with the base's own class count.
        steps: Each is `dict(classes=COUNT, encoder=NAME, new_branch=BOOL, overrules=BOOL)`, oldest
            first. A step that overrules lowers older classes' scores on its own objects. One with
            `trains=False` has no branch: the base proposes its boxes.
        parts: More keys of `detector`, such as `backbone`, which mmdet's tools look for here.
    """

    def __init__(self, detector: Node, steps: Sequence[Mapping[str, Any]], **parts: Any) -> None:
        detector = {**detector, **parts}
        base = MODELS.build(copy.deepcopy(ConfigDict(detector)))
        super().__init__(data_preprocessor=base.data_preprocessor)
        self.backbone, base.backbone = base.backbone, nn.Identity()
        self.base = base
        self.steps = list(number_steps(steps, class_count(detector)))
        self.branches: Any = nn.ModuleList(
            build_branch(detector, len(self.branch_labels(index)))
            for index in sorted({step.branch for step in self.steps if step.branch is not None})
        )
        names = dict.fromkeys(step.encoder for step in self.steps if step.encoder != OWN)
        self.encoders: Any = nn.ModuleList(map(TimmEncoder, names))
        self.verifiers: Any = nn.ModuleList(map(self._build_verifier, self.steps))
        thresholds = final_test_cfg(detector)
        self.score_thr = min(thresholds.get('score_thr', 0.0), thresholds.get('conf_thr', 1.0))
        self.helpers: dict[str, nn.Module] = {}  # In a dict, to stay out of the checkpoints.
        for weight in set(self.parameters()) - set(self._learners.parameters()):
            weight.requires_grad_(False)
        self.train()

    @property
    def _learners(self) -> Any:
        """The last step's branch, if it has one."""
        return self.branches[:0] if self.steps[-1].branch is None else self.branches[-1:]

    def branch_labels(self, branch: int) -> range:
        own = [step.labels for step in self.steps if step.branch == branch]
        return range(own[0].start, own[-1].stop)

    def encoder(self, name: str) -> TimmEncoder:
        return next(encoder for encoder in self.encoders if encoder.name == name)

    def _build_verifier(self, step: GrowthStep) -> Verifier:
        if step.encoder == OWN:
            self.backbone.eval()
            maps = [level[0] for level in self.backbone(torch.zeros(1, 3, 64, 64))]
            width, trust = len(own_features(maps, (1, 1))), OWN_TRUST
        else:
            width, trust = self.encoder(step.encoder).width, PRETRAINED_TRUST
        trains = step.branch is not None
        return Verifier(len(step.labels), width, roi_width(self.base), trust, trains)

    def init_weights(self) -> None:
        """All else is loaded."""
        for branch in self._learners:
            branch.init_weights()

    def train(self, mode: bool = True) -> BranchedDetector:
        super().train(False)
        self._learners.train(mode)
        self.training = mode
        return self

    def inherit(self, stored: Weights, fresh: Weights, num_stored: int) -> Weights:
        """This model's weights, from those of the model before its last step."""
        last = self.steps[-1]
        if num_stored != last.labels.start:
            raise InputError(
                f'The last step follows {last.labels.start} classes; load_from has {num_stored}.'
            )
        if len(self.steps) == 1:
            stored = {k if k.startswith('backbone.') else f'base.{k}': v for k, v in stored.items()}
        added = ('encoders.', f'verifiers.{len(self.steps) - 1}.')
        weights = {key: value for key, value in fresh.items() if key.startswith(added)} | stored
        if last.branch is None:
            return weights
        prefix = f'branches.{last.branch}.'
        kept = last.labels.start - self.branch_labels(last.branch).start
        source, count = (prefix, kept) if kept else ('base.', self.steps[0].labels.start)
        parent = {k.removeprefix(source): v for k, v in stored.items() if k.startswith(source)}
        rows = [*range(kept), *[None] * len(last.labels)]
        grown = grow_rows(parent, self.branches[-1], rows, count)
        return weights | {prefix + k: v for k, v in grown.items() if prefix + k in fresh}

    @torch.no_grad()
    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.helpers.get('backbone', self.backbone)(batch_inputs))

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> NoReturn:
        raise NotImplementedError(
            "mode='tensor' cannot cover a model with added classes: their boxes are verified "
            "after NMS. Use mode='predict'."
        )

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Any]:
        return branch_losses(
            self.branches[-1],
            self.helpers.get('teacher'),
            self.extract_feat(batch_inputs),
            batch_data_samples,
            self.branch_labels(len(self.branches) - 1).start,
        )

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        """The base and each branch have a limit of boxes each, so none crowds out another."""
        maps, samples = self.extract_feat(batch_inputs), batch_data_samples
        scarce = [bool(verifier.few.scarcity.any()) for verifier in self.verifiers]
        proposals: Sequence[Proposals | None] = [None] * len(samples)
        if any(scarce):
            levels = self.base.extract_feat(maps)
            old, proposals = detect_and_propose(self.base, levels, samples, rescale)
        else:
            old = [sample.pred_instances for sample in self.base.predict(maps, samples, rescale)]
        proposed = [
            [sample.pred_instances for sample in branch.predict(maps, samples, rescale)]
            for branch in self.branches
        ]
        results = []
        for index, sample in enumerate(samples):
            view = ImageView(self, batch_inputs[index], [level[index] for level in maps], sample)
            size = view.size(rescale)
            found = Detections(old[index].bboxes, old[index].scores, old[index].labels)
            known, *from_branches = (_in_shares(each[index], size) for each in (old, *proposed))
            if (from_base := proposals[index]) is not None:
                from_base = from_base._replace(boxes=view.in_shares(from_base.boxes))
            for step, verifier, few in zip(self.steps, self.verifiers, scarce, strict=True):
                candidates = gather_candidates(
                    verifier.few, self._of(step, from_branches), from_base if few else None, known
                )
                if candidates is not None:
                    with torch.autocast(size.device.type, enabled=False):
                        new = verifier(view.features(step.encoder), candidates)
                    found = self._join(found, new, step, verifier.few, size)
            boxes, scores, labels = found.select(found.scores.argsort(descending=True, stable=True))
            results.append(InstanceData(bboxes=boxes, scores=scores, labels=labels))
            sample.pop('pred_proposals', None)  # They are one branch's only.
        return self.add_pred_to_datasample(samples, results)

    def _of(self, step: GrowthStep, from_branches: list[Detections]) -> Detections | None:
        """The boxes of the step's branch, with labels that count from the step's first class."""
        if step.branch is None:
            return None
        found, first = from_branches[step.branch], self.branch_labels(step.branch).start
        return found._replace(labels=found.labels + first - step.labels.start)

    def _join(
        self, found: Detections, new: Detections, step: GrowthStep, few: FewShots, size: Tensor
    ) -> Detections:
        if not len(new.scores):
            return found
        new = new.select((new.scores >= self.score_thr) & has_area(new.boxes))
        new = new._replace(boxes=new.boxes * size)
        if step.overrules:  # A class of few examples is too often wrong to do so.
            found = overruled(found, new, 1 - few.scarcity[new.labels])
        return Detections.joined([found, new._replace(labels=new.labels + step.labels.start)])


def _in_shares(found: InstanceData, size: Tensor) -> Detections:
    return Detections((found.bboxes / size).clamp(0, 1), found.scores.float(), found.labels)
