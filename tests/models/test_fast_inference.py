import copy

import pytest
import torch
from helpers import for_testing, randomised, tiny_rcnn

from mmdet_incfew.core.precision import has_bfloat16
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.fast_inference import speed_up


def outputs(model, images):
    maps = model.extract_feat(images)
    head = model.rpn_head if hasattr(model, 'rpn_head') else model.bbox_head
    return [*maps, *head(maps)[0]]


@pytest.mark.parametrize(('bfloat16', 'tolerance'), [(False, 1e-4), (True, 0.05)])
@pytest.mark.parametrize('base', ['yolo_base', 'rcnn_base'])
def test_outputs_stay_near_and_no_batch_norm_is_left(
    base, bfloat16, tolerance, request, monkeypatch
):
    if bfloat16 and not has_bfloat16('cpu'):
        pytest.skip('This CPU has no bfloat16')
    monkeypatch.setattr('mmdet_incfew.models.fast_inference.has_bfloat16', lambda _: bfloat16)
    plain = randomised(Predictor(request.getfixturevalue(base)).checkpoint.config.model)
    for name, buffer in plain.named_buffers():
        if 'running' in name:
            buffer.add_(0.2 * torch.rand_like(buffer))
    fast, images = speed_up(copy.deepcopy(plain)), torch.randn(2, 3, 64, 64)
    assert not any('running' in name for name, _ in fast.named_buffers())
    assert any(weight.dtype == torch.bfloat16 for weight in fast.parameters()) == bfloat16
    for ours, exact in zip(outputs(fast, images), outputs(plain, images), strict=True):
        assert ours.dtype == torch.float32
        assert (ours - exact).abs().max() <= tolerance * exact.abs().max()


def test_testing_leaves_the_runner_its_own_model(shapes, rcnn_base):
    runner = for_testing(tiny_rcnn('base', shapes, 'run'), rcnn_base)
    model, fast = runner.model, runner.test()
    assert runner.model is model and 'backbone.bn1.running_mean' in model.state_dict()
    exact = for_testing(tiny_rcnn('base', shapes, 'run', {'fast_test': False}), rcnn_base).test()
    assert fast == pytest.approx(exact, abs=3e-3)
