"""Holds an ONNX model against the PyTorch one, as mmdet itself runs that."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import onnxruntime
import torch
from mmengine.dataset import pseudo_collate
from torch import Tensor
from torchvision.ops import box_iou

from ..branch.pixels import KEY
from ..core import InputError
from ..core.detections import Detections, clipped
from ..core.recording import recording
from ..inference import Predictor
from ..inference.predictor import image_record
from .network import OUTPUTS, PROBE, Network

GREY_LEVELS = 1.6  # Libraries round a resized pixel differently.
MAP_TOLERANCE, SCORE_TOLERANCE, SAME_BOX_IOU = 2e-3, 5e-3, 0.98
AGREEING = 0.9  # Of the boxes. Near ties may fall either way.


def run_onnx(session: onnxruntime.InferenceSession, rgb: np.ndarray) -> dict[str, Tensor]:
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, map(torch.from_numpy, session.run(names, dict(image=rgb))), strict=True))


@torch.no_grad()
def check(
    predictor: Predictor, network: Network, rgb: np.ndarray, theirs: dict[str, Tensor]
) -> None:
    """First the pixels, and then all else from the ONNX model's own pixels, so that rounding there
    cannot excuse a fault later."""
    model: Any = predictor.model
    sample = predictor.pipeline(image_record(rgb[..., ::-1].copy()))
    batch = model.data_preprocessor(pseudo_collate([sample]), False)
    inputs, samples = batch['inputs'], batch['data_samples']
    if 'blocks' in theirs:
        spread = getattr(network.base.data_preprocessor, 'std', torch.ones(1)).min()
        own, inputs = inputs, theirs['blocks'].flatten(3).flatten(1, 2)[None]
        _compare("the base's input", inputs, own, float(GREY_LEVELS / spread))
    for at, view in enumerate(network.views):
        tiles, places = samples[0].get(KEY)[view]
        _compare("a step's input", theirs[f'tiles{at}'], tiles.float(), GREY_LEVELS)
        samples[0].get(KEY)[view] = theirs[f'tiles{at}'], places
    with ExitStack() as stack:
        watched = [stack.enter_context(recording(part)) for part in getattr(model, 'encoders', ())]
        found = model.predict(inputs, samples)[0].pred_instances
    maps = [network.base.extract_feat(inputs)[0]] if 'blocks' in theirs else []
    maps += [call.output for calls in watched for call in calls]
    ours = torch.cat([each.flatten() for each in maps]).sort().values
    _compare('the maps', theirs[PROBE].sort().values, ours, MAP_TOLERANCE * float(ours.abs().max()))
    expected = Detections(clipped(found.bboxes, rgb.shape), found.scores, found.labels)
    if (share := agreement(Detections(*map(theirs.__getitem__, OUTPUTS)), expected)) < AGREEING:
        raise InputError(f"only {share:.0%} of the ONNX model's boxes equal PyTorch's")


def _compare(what: str, theirs: Tensor, ours: Tensor, tolerance: float) -> None:
    if theirs.shape != ours.shape or not (theirs - ours).abs().max() <= tolerance:
        raise InputError(f'the ONNX model differs from PyTorch in {what}')


def agreement(first: Detections, second: Detections) -> float:
    """The share of all their boxes that the other has too."""
    near = (first.boxes[:, None] - second.boxes).abs().amax(dim=2) < 0.5
    same = (near | (box_iou(first.boxes, second.boxes) > SAME_BOX_IOU)) & (
        first.labels[:, None] == second.labels
    )
    same &= (first.scores[:, None] - second.scores).abs() < SCORE_TOLERANCE
    matched = torch.cat([same.any(dim=1), same.any(dim=0)])
    return float(matched.float().mean()) if len(matched) else 1.0
