import copy

import pytest
import torch
from helpers import randomised
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.config import ConfigDict
from torch import nn

from mmdet_incfew.checkpoint import Checkpoint, fit_weights
from mmdet_incfew.core import ClassList, InputError

OLD = ['a', 'b', 'c']
DENSE = dict(in_channels=32, feat_channels=32, stacked_convs=1)
ANCHORS = dict(type='AnchorGenerator', scales=[4], ratios=[1.0], strides=[8])
YOLO_ANCHORS = dict(type='YOLOAnchorGenerator', base_sizes=[[(8, 8), (9, 20)]], strides=[8])
BOX_HEAD = dict(type='Shared2FCBBoxHead', in_channels=32, roi_feat_size=4, fc_out_channels=16)
DOUBLE = dict(in_channels=32, roi_feat_size=4, fc_out_channels=16, conv_out_channels=16)
HEADS = {
    'yolo': dict(
        type='YOLOV3Head',
        in_channels=[32],
        out_channels=[8],
        featmap_strides=[8],
        anchor_generator=YOLO_ANCHORS,
    ),
    'rcnn': BOX_HEAD,
    'retina': dict(DENSE, type='RetinaHead'),
    'fcos': dict(DENSE, type='FCOSHead', strides=[8]),
    'atss': dict(DENSE, type='ATSSHead', anchor_generator=ANCHORS),
    'retina, norms apart': dict(DENSE, type='RetinaSepBNHead', num_ins=1),
    'free anchor': dict(DENSE, type='FreeAnchorRetinaHead'),
    'fsaf': dict(DENSE, type='FSAFHead'),
    'pisa': dict(DENSE, type='PISARetinaHead'),
    'nas-fcos': dict(DENSE, type='NASFCOSHead', strides=[8]),
    'paa': dict(DENSE, type='PAAHead', anchor_generator=ANCHORS),
    'tood': dict(DENSE, type='TOODHead', anchor_generator=ANCHORS),
    'vfnet': dict(DENSE, type='VFNetHead', strides=[8, 16], regress_ranges=[(-1, 9)] * 2),
    'rcnn, double': dict(DOUBLE, type='DoubleConvFCBBoxHead', num_convs=1, num_fcs=1),
    'rtmdet': dict(
        DENSE,
        type='RTMDetSepBNHead',
        with_objectness=False,
        anchor_generator=dict(type='MlvlPointGenerator', strides=[8]),
    ),
}


def head_with(cfg, names):
    return nn.ModuleDict(
        dict(head=randomised(ConfigDict(copy.deepcopy(cfg), num_classes=len(names))))
    )


def saved(model, names):
    return Checkpoint('old.pth', dict(state_dict=model.state_dict(), meta=dict(CLASSES=names)))


def outputs_by_name(kind, model, names, features):
    """Reads the outputs as mmdet's own decoding does."""
    if kind.startswith('rcnn'):
        logits, deltas = model.head(*[features] * (1 + ('double' in kind)))
        deltas = deltas.view(len(features), len(names), 4)
        return {'shared': logits[:, -1]} | {
            n: (logits[:, i], deltas[:, i]) for i, n in enumerate(names)
        }
    logits, *rest = (
        levels[0].permute(0, 2, 3, 1) for levels in model.head([features] * (1 + (kind == 'vfnet')))
    )
    if kind == 'yolo':
        rest, logits = logits.reshape(-1, 5 + len(names)).split([5, len(names)], dim=1)
    return {'shared': rest} | dict(zip(names, logits.reshape(-1, len(names)).T, strict=True))


@pytest.mark.parametrize('kind', HEADS)
@settings(max_examples=6)
@given(st.lists(st.sampled_from([*OLD, 'x', 'y']), min_size=1, unique=True))
def test_old_outputs_are_equal_in_any_order_and_count(kind, names):
    old, new = head_with(HEADS[kind], OLD), head_with(HEADS[kind], names)
    new.load_state_dict(fit_weights(saved(old, OLD), new, ClassList(names)))
    features = torch.randn(2, 32, 4, 4)
    before = outputs_by_name(kind, old, OLD, features)
    after = outputs_by_name(kind, new, names, features)
    for name in before.keys() & after.keys():
        torch.testing.assert_close(after[name], before[name])


def test_a_new_class_starts_with_the_mean_box_regressor():
    old, new = head_with(BOX_HEAD, OLD), head_with(BOX_HEAD, ['x', *OLD])
    new.load_state_dict(fit_weights(saved(old, OLD), new, ClassList(['x', *OLD])))
    deltas = new.head(torch.randn(2, 32, 4, 4))[1].view(2, 4, 4)
    torch.testing.assert_close(deltas[:, 0], deltas[:, 1:].mean(dim=1))


@pytest.mark.parametrize('sigmoid', [False, True])
def test_a_linear_classifier_becomes_a_cosine_one(sigmoid):
    cosine = dict(BOX_HEAD, cls_predictor_cfg=dict(type='NormedLinear', bias=False))
    if sigmoid:
        cosine['loss_cls'] = dict(type='CrossEntropyCustomLoss', use_sigmoid=True, num_classes=4)
    old, new = head_with(BOX_HEAD, OLD), head_with(cosine, [*OLD, 'x'])
    new.load_state_dict(fit_weights(saved(old, OLD), new, ClassList([*OLD, 'x'])))
    rows, old_rows = new.head.fc_cls.weight, old.head.fc_cls.weight
    assert torch.equal(rows[:3], old_rows[:3])
    assert len(rows) == 4 if sigmoid else torch.equal(rows[4], old_rows[3])


@pytest.mark.parametrize(
    ('other', 'message'),
    [
        (dict(BOX_HEAD, fc_out_channels=8), 'differ in shape'),
        (HEADS['retina'], 'are missing from the file'),
        (dict(DENSE, type='FoveaHead'), 'its FoveaHead cannot grow'),
        (dict(DENSE, type='AutoAssignHead'), 'its AutoAssignHead cannot grow'),
        (dict(type='SABLHead'), 'its SABLHead cannot grow'),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(other, message):
    with pytest.raises(InputError, match=message):
        fit_weights(
            saved(head_with(BOX_HEAD, OLD), OLD), head_with(other, 'abcx'), ClassList([*'abcx'])
        )
