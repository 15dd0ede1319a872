import copy
from itertools import chain

import pytest
import torch
from helpers import for_testing, randomised, tiny_rcnn
from mmengine import Config, load
from torch.utils.data import DataLoader

from mmdet_incfew.core.precision import has_bfloat16
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.fast_inference import speed_up
from mmdet_incfew.upstream.config_inheritance import CONFIG_FOLDERS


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


@pytest.mark.parametrize(('bfloat16', 'tolerance'), [(False, 1e-4), (True, 0.05)])
@pytest.mark.parametrize(
    'name',
    [
        'retinanet/retinanet_r50_fpn_1x_coco.py',
        'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
        'atss/atss_r50_fpn_1x_coco.py',
        'rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    ],
)
def test_a_dense_heads_outputs_stay_near_on_every_level(name, bfloat16, tolerance, monkeypatch):
    if bfloat16 and not has_bfloat16('cpu'):
        pytest.skip('This CPU has no bfloat16')
    monkeypatch.setattr('mmdet_incfew.models.fast_inference.has_bfloat16', lambda _: bfloat16)
    cfg = Config.fromfile(CONFIG_FOLDERS['mmdet'] / name).model.bbox_head
    plain = randomised(dict(cfg, in_channels=32, feat_channels=32))
    fast = speed_up(copy.deepcopy(plain))
    maps = [torch.randn(1, 32, 6, 6) for _ in plain.prior_generator.strides]
    assert not any('running' in name for name, _ in fast.named_buffers())
    assert any(weight.dtype == torch.bfloat16 for weight in fast.parameters()) == bfloat16
    for ours, exact in zip(chain(*fast(maps)), chain(*plain(maps)), strict=True):
        assert ours.dtype == torch.float32
        assert (ours - exact).abs().max() <= tolerance * exact.abs().max()


def test_testing_leaves_the_runner_its_own_model(shapes, rcnn_base):
    runner = for_testing(tiny_rcnn('base', shapes, 'run'), rcnn_base)
    model, fast = runner.model, runner.test()
    assert runner.model is model and 'backbone.bn1.running_mean' in model.state_dict()
    exact = for_testing(tiny_rcnn('base', shapes, 'run', {'fast_test': False}), rcnn_base).test()
    assert fast == pytest.approx(exact, abs=3e-3)


def test_single_images_are_tested_in_batches_with_the_same_results(shapes, rcnn_base, batch_sizes):
    def dumped(fast):
        cfg = tiny_rcnn('base', shapes, 'run', {'fast_test': fast, 'test_dataloader.batch_size': 1})
        cfg.test_evaluator = dict(type='DumpDetResults', out_file_path='found.pkl')
        crop = dict(type='RandomCrop', crop_size=(64, 128), crop_type='absolute_range')
        cfg.test_dataloader.dataset.pipeline.insert(-1, dict(crop, allow_negative_crop=True))
        runner = for_testing(cfg, rcnn_base)
        runner.test()
        assert isinstance(runner.test_dataloader, DataLoader)
        return [(each['img_path'], each['pred_instances']) for each in load('found.pkl')]

    together, alone = dumped(True), dumped(False)
    assert sum(batch_sizes) == 16 and 2 < len(batch_sizes) < 16
    assert [path for path, _ in together] == [path for path, _ in alone]
    assert any(len(found['scores']) for _, found in alone)
    for (_, ours), (_, exact) in zip(together, alone, strict=True):
        torch.testing.assert_close(ours['scores'], exact['scores'], atol=1e-3, rtol=0)
