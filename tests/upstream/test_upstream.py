import os
import subprocess
import sys

import pytest
import torch
from mmengine.config import Config

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError
from mmdet_incfew.upstream import mmcv_ops
from mmdet_incfew.upstream.mmcv_strides import takes_channels_last

# isort: split
from mmcv import ops
from mmdet.models.losses import FocalLoss

only_lite = pytest.mark.skipif(
    not isinstance(sys.modules['mmcv._ext'], mmcv_ops._LiteOps), reason='mmcv is compiled'
)
only_compiled = pytest.mark.skipif(not only_lite.args[0], reason='mmcv is not compiled')
only_safe_torch = pytest.mark.skipif(torch.__version__ < '2.6', reason='torch unpickles anything')


def test_nms_counts_the_end_pixel_with_an_offset():
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]]), torch.tensor([0.5, 0.9])
    # Their IoU is 1/3, or 1/2 if sizes include both ends.
    assert ops.nms(boxes, scores, 0.4)[1].tolist() == [1, 0]
    assert ops.nms(boxes, scores, 0.4, offset=1)[1].tolist() == [1]


def test_roi_align_samples_a_ramp_and_has_the_right_gradient():
    ramp = torch.arange(8.0).double().expand(1, 1, 8, 8).contiguous()
    rois = torch.tensor([[0, 2, 2, 6, 6]]).double()
    assert ops.roi_align(ramp, rois, 2, 1.0, 2)[0, 0].tolist() == [[2.5, 4.5]] * 2
    features = torch.randn(1, 2, 8, 8).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: ops.roi_align(x, rois, 2, 0.5, 2), features)


def test_channels_last_is_right_for_roi_align_and_avoided_for_other_ops():
    features, rois = torch.randn(2, 3, 8, 8), torch.tensor([[1.0, 1, 2, 6, 7]])
    turned = features.contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(ops.roi_align(turned, rois, 2), ops.roi_align(features, rois, 2))
    assert takes_channels_last(ops.RoIAlign(2))
    assert not takes_channels_last(torch.nn.Sequential(ops.DeformConv2dPack(3, 3, 3)))


@only_lite
def test_focal_loss_equals_mmdets_python_version():
    logits, labels = torch.randn(20, 4, requires_grad=True), torch.randint(5, (20,))
    ours = ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, 'sum')
    theirs = FocalLoss(reduction='sum')(logits, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))


@only_lite
def test_what_torchvision_lacks_is_refused():
    with pytest.raises(NotImplementedError, match='compiled mmcv'):
        ops.roi_align(torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 2, 2]]), 2, 1.0, 0, 'max')
    with pytest.raises(NotImplementedError, match='softnms'):
        ops.soft_nms(torch.tensor([[0.0, 0, 2, 2]]), torch.ones(1))


@only_compiled
@pytest.mark.parametrize('option', [0, 1])
def test_our_ops_equal_compiled_mmcvs(option, monkeypatch):
    boxes = (20 * torch.rand(200, 2, 2)).cumsum(dim=1).flatten(1)
    scores, features = torch.rand(200), torch.randn(2, 3, 24, 24, requires_grad=True)
    rois = torch.cat([torch.randint(2, (200, 1)), boxes], dim=1)

    def results():
        pooled = ops.roi_align(features, rois, 3, 0.5, 2 * option, 'avg', bool(option))
        gradient = torch.autograd.grad(pooled.square().sum(), features)
        return ops.nms(boxes, scores, 0.4, offset=option)[1], pooled, *gradient

    theirs = results()
    for name in ('nms', 'roi_align'):
        monkeypatch.setattr(sys.modules[f'mmcv.ops.{name}'], 'ext_module', mmcv_ops)
    torch.testing.assert_close(results(), theirs, atol=1e-4, rtol=1e-4)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@only_safe_torch
@pytest.mark.parametrize('call', [(os.mkdir, ('made',)), (getattr, ('text', '__class__'))])
def test_a_checkpoint_cannot_run_code(call):
    torch.save(dict(state_dict=dict(w=torch.ones(1)), extra=Calls(*call)), 'bad.pth')
    with pytest.raises(InputError, match=r'bad\.pth'):
        read_checkpoint('bad.pth')
    assert not os.path.exists('made')


def test_a_users_config_inherits_ours(tmp_path):
    (tmp_path / 'mine.py').write_text(
        "_base_ = 'mmdet_incfew::incremental/yolov3_d53_giou_30e-40e_voc07-paper.py'"
    )
    cfg = Config.fromfile(tmp_path / 'mine.py')
    assert (cfg.train_dataloader.dataset.overlap, cfg.model._scope_) == ('giou', 'mmdet')


def test_without_mmcv_the_import_says_what_to_install():
    code = "import sys; sys.modules['mmcv'] = None; import mmdet_incfew"
    result = subprocess.run([sys.executable, '-c', code], capture_output=True, text=True)
    assert 'pip install "mmcv-lite' in result.stderr.splitlines()[-1]
