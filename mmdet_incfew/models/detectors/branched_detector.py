import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
from ...core.verifier import Evidence, Verifier, overruled
from ..layers.encoders import OWN, TimmEncoder, own_features
from .branches import WEAKEST_CANDIDATE, branch_losses, build_branch
from .image_view import ImageView

Weights = dict[str, Tensor]
# Logistic weights and bias: one set for all classes and data. docs/benchmarks.md has the method.
OWN_TRUST = Evidence(proposal=0.6, cosine=3.0, likeness=2.4, lead=1.8, fit=0.6), 0.0
PRETRAINED_TRUST = Evidence(proposal=0.6, cosine=10.0, likeness=1.5, lead=2.5, fit=0.8), 1.5
NMS_IOU = 0.45
WORTH_A_LOOK = 0.002  # An image with no candidate of this score skips the encoder.


@dataclass(frozen=True)
class GrowthStep:
    """`labels` are the model's; `branch` is the position of the branch that proposes them."""

    labels: range
    branch: int
    encoder: str
    overrules: bool


@MODELS.register_module()
class BranchedDetector(BaseDetector):
    """A frozen detector, with branches that propose new classes and templates that verify them.

    Only the last branch trains. `IncFewRunner` writes this config from `branch` and `load_from`.

    Args:
        detector: The base's config, with the base's own class count.
        steps: Each is `dict(classes=COUNT, encoder=NAME, new_branch=BOOL, overrules=BOOL)`, oldest
            first. A step that overrules lowers older classes' scores on its own objects.
    """

    def __init__(self, detector: Node, steps: Sequence[Mapping[str, Any]]) -> None:
        base = MODELS.build(copy.deepcopy(ConfigDict(detector)))
        super().__init__(data_preprocessor=base.data_preprocessor)
        self.backbone, base.backbone = base.backbone, nn.Identity()
        self.base = base
        self.steps = list(_number_steps(steps, class_count(detector)))
        self.branches: Any = nn.ModuleList(
            build_branch(detector, len(self.branch_labels(index)))
            for index in range(self.steps[-1].branch + 1)
        )
        names = dict.fromkeys(step.encoder for step in self.steps if step.encoder != OWN)
        self.encoders: Any = nn.ModuleList(map(TimmEncoder, names))
        self.verifiers: Any = nn.ModuleList(map(self._build_verifier, self.steps))
        thresholds = final_test_cfg(detector)
        self.score_thr = min(thresholds.get('score_thr', 0.0), thresholds.get('conf_thr', 1.0))
        self._teachers: list[BaseDetector] = []  # In a list, to stay out of the checkpoints.
        for part in (self.backbone, self.base, self.branches[:-1], self.verifiers):
            part.requires_grad_(False)
        self.train()

    def branch_labels(self, branch: int) -> range:
        own = [step.labels for step in self.steps if step.branch == branch]
        return range(own[0].start, own[-1].stop)

    def encoder(self, name: str) -> TimmEncoder:
        return next(encoder for encoder in self.encoders if encoder.name == name)

    def _build_verifier(self, step: GrowthStep) -> Verifier:
        if step.encoder != OWN:
            return Verifier(len(step.labels), self.encoder(step.encoder).width, *PRETRAINED_TRUST)
        self.backbone.eval()
        maps = [level[0] for level in self.extract_feat(torch.zeros(1, 3, 64, 64))]
        return Verifier(len(step.labels), len(own_features(maps, (1, 1))), *OWN_TRUST)

    def init_weights(self) -> None:
        """All else is loaded."""
        self.branches[-1].init_weights()

    def train(self, mode: bool = True) -> 'BranchedDetector':
        super().train(False)
        self.branches[-1].train(mode)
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
        prefix = f'branches.{last.branch}.'
        kept = last.labels.start - self.branch_labels(last.branch).start
        source, count = (prefix, kept) if kept else ('base.', self.steps[0].labels.start)
        parent = {k.removeprefix(source): v for k, v in stored.items() if k.startswith(source)}
        rows = [*range(kept), *[None] * len(last.labels)]
        grown = grow_rows(parent, self.branches[-1], rows, count)
        added = ('encoders.', f'verifiers.{len(self.steps) - 1}.')
        return {
            **{key: value for key, value in fresh.items() if key.startswith(added)},
            **stored,
            **{prefix + key: value for key, value in grown.items() if prefix + key in fresh},
        }

    def learn_from(self, teacher: BaseDetector) -> None:
        """`teacher` is the last branch as it was before it gained the last step's classes."""
        self._teachers = [teacher.eval()]

    @torch.no_grad()
    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.backbone(batch_inputs))

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> tuple[Any, ...]:
        """The raw outputs of the base, then of each branch."""
        maps = self.extract_feat(batch_inputs)
        return tuple(top._forward(maps, batch_data_samples) for top in (self.base, *self.branches))

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Any]:
        return branch_losses(
            self.branches[-1],
            next(iter(self._teachers), None),
            self.extract_feat(batch_inputs),
            batch_data_samples,
            self.branch_labels(len(self.branches) - 1).start,
        )

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        """The base and each branch have a limit of boxes each, so none crowds out another."""
        maps = self.extract_feat(batch_inputs)
        old, *proposed = (
            [sample.pred_instances for sample in top.predict(maps, batch_data_samples, rescale)]
            for top in (self.base, *self.branches)
        )
        results = []
        for index, sample in enumerate(batch_data_samples):
            view = ImageView(self, batch_inputs[index], [level[index] for level in maps], sample)
            size = view.size(rescale)
            found = InstanceData(
                **{key: old[index].get(key) for key in ('bboxes', 'scores', 'labels')}
            )
            for step, verifier in zip(self.steps, self.verifiers, strict=True):
                if new := self._verify(step, verifier, proposed[step.branch][index], view, size):
                    if step.overrules:
                        found.scores = overruled(found.bboxes, found.scores, new.bboxes, new.scores)
                    found = InstanceData.cat([found, new])
            results.append(found[found.scores.argsort(descending=True, stable=True)])
            sample.pop('pred_proposals', None)  # They are one branch's only.
        return self.add_pred_to_datasample(batch_data_samples, results)

    def _verify(
        self,
        step: GrowthStep,
        verifier: Verifier,
        found: InstanceData,
        view: ImageView,
        size: Tensor,
    ) -> InstanceData | None:
        labels = found.labels + self.branch_labels(step.branch).start - step.labels.start
        own = (labels >= 0) & (labels < len(step.labels)) & (found.scores >= WEAKEST_CANDIDATE)
        if not (found.scores[own] >= WORTH_A_LOOK).any():
            return None
        candidates = (found.bboxes[own] / size).clamp(0, 1), found.scores[own].float(), labels[own]
        with torch.autocast(size.device.type, enabled=False):
            boxes, scores, labels = verifier(view.features(step.encoder), *candidates, NMS_IOU)
        keep = (scores >= self.score_thr) & (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        labels = labels + step.labels.start
        return InstanceData(bboxes=boxes * size, scores=scores, labels=labels)[keep]


def _number_steps(steps: Sequence[Mapping[str, Any]], first_label: int) -> Iterator[GrowthStep]:
    branch = -1
    for step in steps:
        branch += bool(step['new_branch'] or branch < 0)
        labels = range(first_label, first_label + step['classes'])
        yield GrowthStep(labels, branch, step['encoder'], step['overrules'])
        first_label = labels.stop
