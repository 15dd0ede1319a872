"""Runs the base as a black box, and keeps what passes between its parts."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models import TridentFasterRCNN
from mmdet.models.roi_heads import ConvFCBBoxHead
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..core.recording import Call, recording

WATCHED = (
    'backbone',
    'neck',
    'bbox_head',
    'rpn_head',
    'roi_head.bbox_head',
    'roi_head.bbox_head.fc_cls',
)


@dataclass
class BaseRun:
    """What `detector.predict` found in a batch, and the first call of each part that it has.

    Attributes:
        input_sides, output_sides: (B, 4) width, height, width, height of each image: in `inputs`,
            and in the pixels of `found`.
    """

    detector: Any
    inputs: Tensor
    samples: list[DetDataSample]
    input_sides: Tensor
    output_sides: Tensor
    found: list[InstanceData]
    calls: dict[str, Call]

    @property
    def maps(self) -> Sequence[Tensor]:
        """The backbone's."""
        return self.calls['backbone'].output

    @property
    def levels(self) -> Sequence[Tensor]:
        """The maps that the heads read."""
        return self.calls['neck'].output if 'neck' in self.calls else self.maps


def run_base(detector: Any, inputs: Tensor, samples: list[DetDataSample], rescale: bool) -> BaseRun:
    parts = dict(detector.named_modules())
    with ExitStack() as stack:
        calls = {
            name: stack.enter_context(recording(parts[name])) for name in WATCHED if name in parts
        }
        found = [sample.pred_instances for sample in detector.predict(inputs, samples, rescale)]
    first_calls = {name: each[0] for name, each in calls.items() if each}
    sides = torch.tensor(
        [[2 * image_sides(each, at) for each in samples] for at in (False, rescale)]
    )
    input_sides, output_sides = sides.float().to(inputs.device, non_blocking=True)
    return BaseRun(detector, inputs, samples, input_sides, output_sides, found, first_calls)


def roi_width(detector: nn.Module) -> int:
    """Of the features that its RoI head classifies, or 0 if it has no plain one."""
    head: Any = getattr(getattr(detector, 'roi_head', None), 'bbox_head', None)
    plain = isinstance(head, ConvFCBBoxHead) and head.with_reg
    return head.fc_cls.in_features if plain and not isinstance(detector, TridentFasterRCNN) else 0


def image_sides(sample: DetDataSample, original: bool) -> tuple[float, float]:
    """Width and height: of the file, or of its unpadded part of the base's input."""
    factors = (1, 1) if original else sample.get('scale_factor', (1, 1))
    return sample.ori_shape[1] * factors[0], sample.ori_shape[0] * factors[1]
