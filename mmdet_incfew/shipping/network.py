"""The graph's middle and end: from what `Front` gives to the final boxes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..branch.base import BaseRun
from ..branch.detector import BranchedDetector
from ..branch.encoder import OWN, own_maps
from ..branch.proposals import Proposals
from ..branch.settings import Look, ProposalLimits, View
from ..branch.tiles import Tiles
from ..checkpoint.class_layouts import class_layouts
from ..core.detections import HIDDEN, Detections
from ..core.recording import Call
from .decoding import dense_boxes, dense_proposals, levels_of, two_stage_boxes

OUTPUTS = ('boxes', 'scores', 'labels')
PROBE = 'probe'  # The frozen networks' maps, so that the check has work where there is no box.


class Network(nn.Module):
    """Its inputs are `Front`'s outputs, by name. Without `blocks` the base does not run."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.grown = model, isinstance(model, BranchedDetector)
        looks = [step.settings.look for step in model.steps.values()] if self.grown else []
        self.views: list[View] = sorted({look.view for look in looks if look.encoder != OWN})

    @property
    def base(self) -> Any:
        return self.model.base if self.grown else self.model

    def forward(self, given: dict[str, Tensor]) -> tuple[Tensor, ...]:
        sides, probes = given['sides'], []
        run, propose = None, None
        found = Detections(torch.zeros(1, 4), torch.full((1,), HIDDEN), torch.zeros(1).long())
        if 'blocks' in given:
            run, found, propose = self._run_base(given)
            probes.append(run.levels[0].flatten())

        def tiles_for(look: Look) -> Tiles:
            if look.encoder == OWN:
                assert run
                return Tiles(own_maps(run, look), None, [1])
            at = self.views.index(look.view)
            maps = self.model.encoder(look.encoder)(given[f'tiles{at}'], look)
            probes.append(maps.flatten())
            return Tiles(maps, given[f'places{at}'] if look.tiles else None, [maps.size(0)])

        def proposals_for(limits: ProposalLimits) -> Proposals:
            assert propose
            boxes, *others = (column[None, : limits.most] for column in propose(limits))
            return Proposals((boxes / given['input_sides']).clamp(0, 1), *others)

        if self.grown:
            batch = Detections(*(column[None] for column in found))
            batch = self.model.after_base(batch, tiles_for, proposals_for, sides)
            found = Detections(*(column[0] for column in batch))
        scores, order = found.scores.sort(descending=True)
        shown = (scores > HIDDEN).nonzero()[:, 0]
        boxes = found.boxes[order[shown]].relu().minimum(sides)
        return boxes, scores[shown], found.labels[order[shown]], torch.cat(probes)

    def _run_base(
        self, given: dict[str, Tensor]
    ) -> tuple[BaseRun, Detections, Callable[[ProposalLimits], Proposals]]:
        base, inputs = self.base, given['blocks'].flatten(3).flatten(1, 2)[None]
        limits, scale = given['clip_sides'], given['sides'] / given['input_sides']
        calls = dict(backbone=Call(inputs, base.backbone(inputs)))
        if base.with_neck:
            calls['neck'] = Call(None, base.neck(calls['backbone'].output))
        run = BaseRun(base, inputs, [], given['input_sides'], given['sides'], [], calls)
        if hasattr(base, 'roi_head'):
            found, proposals = two_stage_boxes(base, run.levels, limits, scale)
            return run, found, lambda _: proposals
        head = base.bbox_head
        levels = list(levels_of(head, head(run.levels), limits))
        found = dense_boxes(head, levels, scale)

        def propose(limits: ProposalLimits) -> Proposals:
            if class_layouts(head):
                boxes, scores, _ = dense_proposals(head, levels, limits)
            else:
                boxes, scores = found.boxes / scale, found.scores
            ones = torch.ones_like(scores)
            return Proposals(boxes, scores, ones, ones, boxes[:, :0])

        return run, found, propose
