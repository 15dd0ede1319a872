import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional

from ...core.config_tree import Node, class_count, final_test_cfg, set_class_count, type_name, walk
from ...core.detections import Detections
from ...core.label_selection import has_area
from ..base import BaseRun, image_sides, roi_width
from ..encoder import OWN, TimmEncoder
from ..proposals import Proposals, keep_weak_boxes, propose
from ..settings import ProposalLimits
from .boxes import claims
from .maps import encoded_map, own_map
from .verifier import Candidates, Verifier


class Format2Steps(nn.Module):
    """Branches, which are copies of the base's neck and head, and a verifier for each step.

    Args:
        steps: Each is `dict(classes=COUNT, encoder=NAME, new_branch=BOOL, overrules=BOOL)`, oldest
            first. One with `trains=False` has no branch.
        encoders: By name. The detector holds their weights.
    """

    def __init__(
        self,
        detector: Node,
        base: BaseDetector,
        encoders: dict[str, TimmEncoder],
        steps: Sequence[Node],
        numbers: Node,
    ) -> None:
        super().__init__()
        self.numbers, self._encoders = ConfigDict(numbers), encoders
        self.limits = ProposalLimits(**self.numbers.proposals)
        self.steps = list(_numbered(steps, class_count(detector)))
        counts = {step.branch: step.in_branch + step.classes for step in self.steps}
        self.branches: Any = nn.ModuleList(
            self._build_branch(detector, count) for at, count in counts.items() if at is not None
        )
        self.verifiers: Any = nn.ModuleList(
            Verifier(step, self._width(step.encoder, base), roi_width(base), self.numbers)
            for step in self.steps
        )
        thresholds = final_test_cfg(detector)
        self.score_thr = min(thresholds.get('score_thr', 0.0), thresholds.get('conf_thr', 1.0))

    def _build_branch(self, detector: Node, num_classes: int) -> BaseDetector:
        cfg = copy.deepcopy(ConfigDict(detector))
        cfg.update(backbone=dict(type=nn.Identity), data_preprocessor=None)
        set_class_count(cfg, num_classes)
        for node in walk(cfg):
            if type_name(node) == 'TemplateCalibrationRoIHead':
                node['type'] = 'StandardRoIHead'
                for argument in ('alpha', 'score_floor', 'caution'):
                    node.pop(argument, None)
        keep_weak_boxes(final_test_cfg(cfg), self.numbers.weakest_candidate, self.limits)
        return MODELS.build(cfg)

    def _width(self, encoder: str, base: BaseDetector) -> int:
        if encoder != OWN:
            return self._encoders[encoder].widths[-1]
        return sum(level.size(1) for level in base.backbone(torch.zeros(1, 3, 64, 64))[-2:])

    def forward(self, run: BaseRun, rescale: bool) -> list[InstanceData]:
        """The base's detections, with those of these steps."""
        scarce = [bool(verifier.few.scarcity.any()) for verifier in self.verifiers]
        proposals = propose(run, self.limits) if any(scarce) else [None] * len(run.samples)
        proposed = [
            [sample.pred_instances for sample in branch.predict(run.maps, run.samples, rescale)]
            for branch in self.branches
        ]
        results = []
        for index, old in enumerate(run.found):
            size, input_size = run.output_sides[index], run.input_sides[index]
            found = Detections(old.bboxes, old.scores, old.labels)
            known = _in_shares(old, size)
            from_branches = [_in_shares(each[index], size) for each in proposed]
            if (from_base := proposals[index]) is not None:
                from_base = from_base._replace(boxes=(from_base.boxes / input_size).clamp(0, 1))
            map_of: Callable[[str], Tensor] = cache(partial(self._map, run, index))
            for step, verifier, few in zip(self.steps, self.verifiers, scarce, strict=True):
                parts = [*self._of_branch(step, verifier, from_branches)]
                if few and from_base is not None and len(from_base.boxes):
                    parts.append(self._of_base(verifier, from_base))
                if parts:
                    boxes, table, imprint, is_base = map(torch.cat, zip(*parts, strict=True))
                    claimed = claims(boxes, known, self.numbers.same_object_iou)
                    candidates = Candidates(boxes, table, imprint, claimed, is_base)
                    with torch.autocast(size.device.type, enabled=False):
                        new = verifier(map_of(step.encoder), candidates)
                    found = self._join(found, new, step, verifier.few.scarcity, size)
            boxes, scores, labels = found.select(found.scores.argsort(descending=True, stable=True))
            results.append(InstanceData(bboxes=boxes, scores=scores, labels=labels))
        return results

    def _map(self, run: BaseRun, index: int, encoder: str) -> Tensor:
        sample: DetDataSample = run.samples[index]
        width, height = map(round, image_sides(sample, original=False))
        if encoder == OWN:
            filled = (height / run.inputs.size(2), width / run.inputs.size(3))
            return own_map([level[index] for level in run.maps], filled, self.numbers)
        pixels = run.inputs[index, :, :height, :width].float()
        preprocessor = run.detector.data_preprocessor
        return encoded_map(self._encoders[encoder], pixels, preprocessor, self.numbers)

    def _of_branch(
        self, step: ConfigDict, verifier: Verifier, from_branches: list[Detections]
    ) -> Iterator[tuple[Tensor, ...]]:
        if step.branch is None:
            return
        found, few, numbers = from_branches[step.branch], verifier.few, self.numbers
        found = found._replace(labels=found.labels - step.in_branch)
        own = (found.labels >= 0) & (found.labels < step.classes)
        boxes, scores, labels = found.select(own & (found.scores >= numbers.weakest_candidate))
        if (scores >= numbers.worth_a_look).any():
            share = 1 - few.scarcity * (1 - few.imprinted.counts / numbers.branch_shots).relu()
            table = functional.one_hot(labels, step.classes) * scores[:, None] * share
            yield boxes, table, torch.zeros_like(table), torch.zeros_like(scores).bool()

    def _of_base(self, verifier: Verifier, proposals: Proposals) -> tuple[Tensor, ...]:
        numbers, few = self.numbers, verifier.few
        if proposals.roi_features.size(1):
            foreground = proposals.foreground.clamp(min=numbers.least_foreground)
            unclaimed = proposals.unclaimed.clamp(min=numbers.least_unclaimed)
            scores = proposals.scores * foreground**numbers.foreground_power
            scores = scores * unclaimed**numbers.unclaimed_power
        else:
            scores = numbers.dense_scale * proposals.scores**numbers.dense_power
        table, imprint = scores[:, None] * few.scarcity, few.imprint(proposals.roi_features)
        return proposals.boxes, table, imprint, torch.ones_like(scores).bool()

    def _join(
        self, found: Detections, new: Detections, step: ConfigDict, scarcity: Tensor, size: Tensor
    ) -> Detections:
        if not len(new.scores):
            return found
        new = new.select((new.scores >= self.score_thr) & has_area(new.boxes))
        new = new._replace(boxes=new.boxes * size)
        if step.overrules:
            authority = new.scores * (new.scores > self.numbers.sure) * (1 - scarcity[new.labels])
            lost = claims(found.boxes, new._replace(scores=authority), self.numbers.same_object_iou)
            found = found._replace(scores=found.scores * (1 - lost))
        return Detections.joined([found, new._replace(labels=new.labels + step.first_label)])


def _numbered(steps: Sequence[Node], first_label: int) -> Iterator[ConfigDict]:
    """Adds each step's branch, and its first class's label in the model and in that branch."""
    branches, branch, in_branch = 0, None, 0
    for step in steps:
        if not step.get('trains', True):
            branch = None
        elif step['new_branch'] or branch is None:
            branch, branches, in_branch = branches, branches + 1, 0
        yield ConfigDict(step, branch=branch, first_label=first_label, in_branch=in_branch)
        first_label += step['classes']
        in_branch += step['classes']


def _in_shares(found: InstanceData, size: Tensor) -> Detections:
    return Detections((found.bboxes / size).clamp(0, 1), found.scores.float(), found.labels)
