from types import SimpleNamespace

import pytest
import torch
from helpers import randomised
from mmdet.structures import DetDataSample
from mmengine import Config

from mmdet_incfew.branch import proposals
from mmdet_incfew.branch.settings import ProposalLimits
from mmdet_incfew.core.recording import Call
from mmdet_incfew.upstream.config_inheritance import CONFIG_FOLDERS


@pytest.mark.parametrize(
    'name',
    [
        'retinanet/retinanet_r50_fpn_1x_coco.py',
        'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
        'rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    ],
)
@torch.no_grad()
def test_a_dense_heads_proposals_are_those_of_all_its_scores(name, monkeypatch):
    cfg = Config.fromfile(CONFIG_FOLDERS['mmdet'] / name).model
    narrow = dict(in_channels=32, feat_channels=32, stacked_convs=1, test_cfg=cfg.test_cfg)
    detector = SimpleNamespace(bbox_head=randomised(dict(cfg.bbox_head, **narrow)))
    strides = detector.bbox_head.prior_generator.strides
    maps = [torch.randn(2, 32, 128 // stride, 128 // stride) for stride, _ in strides]
    samples = [DetDataSample(metainfo=dict(img_shape=(128, 128)))] * 2
    calls = dict(bbox_head=Call(maps, detector.bbox_head(maps)))
    run = SimpleNamespace(detector=detector, samples=samples, calls=calls)
    ours = proposals.propose(run, ProposalLimits())
    monkeypatch.setattr(proposals, '_only_best', lambda logits, _: logits)
    whole = proposals.propose(run, ProposalLimits())
    assert all(len(each.boxes) > 20 for each in whole)
    torch.testing.assert_close(ours, whole)
