import pytest
import torch
from helpers import randomised
from mmdet.registry import MODELS
from torch import nn
from torch.nn import functional

from mmdet_incfew.checkpoint import Checkpoint, fit_weights
from mmdet_incfew.core import ClassList
from mmdet_incfew.models import CBAM, CBAMResBlock

RESNET = dict(type='ResNet', depth=50, base_channels=8, stem_channels=8, zero_init_residual=False)
FPN = dict(type='FPN', in_channels=[8, 16, 32, 64], out_channels=8, num_outs=5)
RETINA_FPN = dict(FPN, start_level=1, add_extra_convs='on_input')
PAIRS = {
    'darknet': (dict(type='Darknet'), dict(type='CBAMDarknet'), 23 * 3),
    'mobilenet': (dict(type='MobileNetV2'), dict(type='CBAMMobileNetV2'), 10 * 3),
    'resnet': (
        RESNET,
        dict(RESNET, plugins=[dict(cfg=dict(type='CBAM'), position='after_conv3')]),
        16 * 3,
    ),
    'fpn': (FPN, dict(FPN, type='AttentionFPN'), 3 * 2),
    'retina-fpn': (RETINA_FPN, dict(RETINA_FPN, type='AttentionFPN'), 3 * 2),
}


@pytest.mark.parametrize('name', PAIRS)
def test_plain_weights_give_the_same_output_and_every_gate_can_learn(name):
    plain_cfg, gated_cfg, added_tensors = PAIRS[name]
    plain = nn.ModuleDict(dict(part=MODELS.build(plain_cfg)))
    gated = nn.ModuleDict(dict(part=MODELS.build(gated_cfg)))
    gated.part.init_weights()  # Must not disturb the gates.
    gated.load_state_dict(fit_weights(Checkpoint('', plain.state_dict()), gated, ClassList()))
    plain.eval(), gated.eval()
    inputs = torch.randn(2, 3, 64, 64)
    if 'fpn' in name:
        inputs = [torch.randn(2, width, 128 // width, 128 // width) for width in FPN['in_channels']]
    outputs = gated.part(inputs)
    torch.testing.assert_close(outputs, plain.part(inputs), atol=0, rtol=0)
    sum(output.sum() for output in outputs).backward()
    added = [p for key, p in gated.named_parameters() if key not in plain.state_dict()]
    assert len(added) == added_tensors
    assert all(p.grad is not None for p in added)
    assert any(p.grad.any() for p in added)


def test_cbam_follows_the_formula():
    cbam, x = randomised(dict(type='CBAM', in_channels=32, reduction=4)), torch.randn(2, 32, 5, 6)

    def mlp(pooled):
        return (pooled @ cbam.channel.squeeze.T).relu() @ cbam.channel.excite.T

    y = x * 2 * (mlp(x.mean((2, 3))) + mlp(x.amax((2, 3)))).sigmoid()[..., None, None]
    pooled = torch.cat([y.mean(1, keepdim=True), y.amax(1, keepdim=True)], 1)
    torch.testing.assert_close(
        cbam(x), y * 2 * functional.conv2d(pooled, cbam.spatial, padding=3).sigmoid()
    )


def test_attention_sits_on_the_branch_before_the_sum():
    mobilenet = MODELS.build(dict(type='CBAMMobileNetV2'))
    for block, width in ((CBAMResBlock(8), 8), (mobilenet.layer2[1], 24)):
        (cbam,) = (module for module in block.modules() if isinstance(module, CBAM))
        cbam.register_forward_hook(lambda *args: 0 * args[-1])
        x = torch.randn(2, width, 4, 4)
        assert torch.equal(block(x), x)
