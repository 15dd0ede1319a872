"""The ops that mmcv-lite lacks, against compiled mmcv's values or a formula."""

from itertools import product

import numpy as np
import pytest
import torch
from mmcv import ops
from mmdet.models.losses import FocalLoss
from op_cases import CASES, COMPILED, drawn, with_gradients
from torch.nn import functional

from mmdet_incfew.upstream.mmcv_layouts import takes_channels_last


@pytest.mark.parametrize('name', CASES)
def test_an_op_gives_compiled_mmcvs_values_and_gradients(name):
    with np.load(COMPILED) as stored:
        theirs = [torch.from_numpy(stored[key]) for key in stored if key.startswith(f'{name}/')]
    torch.testing.assert_close(list(CASES[name]()), theirs, atol=1e-4, rtol=1e-4)


def test_carafe_follows_its_formula():
    maps, kernels = inputs = drawn((2, 4, 3, 4), (2, 2 * 9, 6, 8))
    expected = torch.zeros(2, 4, 6, 8)
    for channel, y, x, dy, dx in product(range(4), range(6), range(8), range(3), range(3)):
        row, column = y // 2 + dy - 1, x // 2 + dx - 1
        if 0 <= row < 3 and 0 <= column < 4:
            tap = kernels[:, channel // 2 * 9 + dy * 3 + dx, y, x]
            expected[:, channel, y, x] += maps[:, channel, row, column] * tap
    found = ops.CARAFE(3, 2, 2)(maps, kernels)
    torch.testing.assert_close(with_gradients(found, inputs), with_gradients(expected, inputs))


def test_a_masked_convolution_is_the_plain_one_inside_its_mask():
    layer, (maps,) = ops.MaskedConv2d(3, 2, 3, padding=1), drawn((1, 3, 5, 6))
    mask = torch.rand(1, 5, 6) > 0.5
    columns = functional.unfold(maps, 3, padding=1)[0]
    expected = (layer.weight.flatten(1) @ columns + layer.bias[:, None]).view(1, 2, 5, 6) * mask
    inputs = maps, layer.weight, layer.bias
    found = layer(maps, mask)
    torch.testing.assert_close(with_gradients(found, inputs), with_gradients(expected, inputs))


@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_each_bin_of_deformable_pooling_is_roi_align_on_a_moved_box(sampling_ratio):
    maps, offset = (t.detach().double().requires_grad_() for t in drawn((2, 2, 7, 8), (3, 2, 2, 3)))
    rois = torch.tensor([[0, 1.2, 2, 13, 9.4], [1, -4.1, -3, 6, 17.3], [1, 3, 3, 5.2, 5]]).double()

    def pooled(maps, offset):
        return ops.deform_roi_pool(maps, rois, offset, (2, 3), 0.5, sampling_ratio, 0.3)

    found = pooled(maps, offset)
    for row, column in product(range(2), range(3)):
        move = 0.3 * (rois[:, 3:] - rois[:, 1:3]) * offset[:, :, row, column].detach()
        moved = rois + functional.pad(move.repeat(1, 2), (1, 0))
        expected = ops.roi_align(maps, moved, (2, 3), 0.5, sampling_ratio)
        torch.testing.assert_close(found[:, :, row, column], expected[:, :, row, column])
    assert torch.autograd.gradcheck(pooled, (maps, offset))


def test_focal_loss_equals_mmdets_python_version():
    logits, labels = torch.randn(20, 4, requires_grad=True), torch.randint(5, (20,))
    ours = ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, 'sum')
    theirs = FocalLoss(reduction='sum')(logits, labels)
    torch.testing.assert_close(with_gradients(ours, logits), with_gradients(theirs, logits))


def test_ops_take_channels_last_and_half_precision():
    maps, rois = torch.randn(2, 3, 8, 8), torch.tensor([[1.0, 1, 2, 6, 7]])
    turned = maps.contiguous(memory_format=torch.channels_last)
    layer = ops.ModulatedDeformConv2dPack(3, 3, 3)
    torch.nn.init.normal_(layer.conv_offset.weight, std=0.05)
    for op in (layer, lambda x: ops.roi_align(x, rois, 2)):
        torch.testing.assert_close(op(turned), op(maps))
        with torch.autocast('cpu', torch.bfloat16):
            rough = op(maps.bfloat16())
        torch.testing.assert_close(rough.float(), op(maps), atol=0.05, rtol=0)
    assert takes_channels_last(ops.RoIAlign(2)) and not takes_channels_last(layer)


def test_what_is_not_supplied_is_refused():
    maps, rois = torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 2, 2]])
    with pytest.raises(NotImplementedError, match='compiled mmcv'):
        ops.roi_align(maps, rois, 2, 1.0, 0, 'max')
    with pytest.raises(NotImplementedError, match='roi_pool'):
        ops.roi_pool(maps, rois, 2)
