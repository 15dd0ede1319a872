import pytest
import torch
from helpers import tiny_rcnn, train
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.layers.roi_align import GatheredRoIAlign, gather_rois


@given(
    seed=st.integers(0, 999),
    size=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    bins=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    scale=st.sampled_from([1, 0.25]),
    ratio=st.integers(0, 3),
    count=st.integers(0, 20),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_values_and_gradients_equal_torchvisions(seed, size, bins, scale, ratio, count, layout):
    torch.manual_seed(seed)
    maps = torch.randn(2, 3, *size).contiguous(memory_format=layout).requires_grad_()
    # Some boxes leave the map, and some have no width or height.
    starts, sides = 16 * torch.rand(count, 2) - 4, (14 * torch.rand(count, 2) - 2).clamp(min=0)
    rois = torch.cat([torch.randint(2, (count, 1)), starts / scale, (starts + sides) / scale], 1)
    ours = GatheredRoIAlign(bins, scale, ratio)(maps, rois)
    theirs = roi_align(maps, rois, bins, scale, ratio, aligned=True)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    if ours.any():
        pull = torch.randn(ours.shape)
        gradients = (torch.autograd.grad(each, maps, pull) for each in (ours, theirs))
        torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


@pytest.mark.parametrize('corner', [torch.nan, torch.inf])
def test_a_diverged_box_is_left_for_the_loss_to_report(corner):
    rois = torch.tensor([[0, 0, 0, corner, 3], [0, 1, 1, 3, 3]])
    assert GatheredRoIAlign(1, sampling_ratio=2)(torch.ones(1, 1, 4, 4), rois)[1] == 1


@pytest.mark.parametrize('setting', [{}, dict(aligned=False), dict(pool_mode='max')])
def test_only_equal_layers_are_replaced(setting, rcnn_base):
    model = Predictor(rcnn_base, fast=False).model
    layers = model.roi_head.bbox_roi_extractor.roi_layers
    vars(layers[0]).update(setting)
    gather_rois(model)
    assert isinstance(layers[0], GatheredRoIAlign) == (not setting)


@pytest.mark.skipif(torch.cuda.is_available(), reason='A GPU keeps its own op')
def test_training_and_inference_use_it(shapes):
    trained = train(tiny_rcnn('base', shapes, 'run')).model
    for model in (trained, Predictor('run').model):
        assert isinstance(model.roi_head.bbox_roi_extractor.roi_layers[0], GatheredRoIAlign)
