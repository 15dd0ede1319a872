"""Each detector family, as a stock mmdet checkpoint, learns a class through `add_classes`."""

import copy
from importlib.util import find_spec

import pytest
import torch
from helpers import LOAD, assert_onnx_agrees
from mmdet.apis import DetInferencer
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.runner import Runner

from mmdet_incfew import add_classes, detect, export
from mmdet_incfew.checkpoint import fit_weights, read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.config_tree import set_class_count
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.inference import Predictor
from mmdet_incfew.upstream.config_inheritance import CONFIG_FOLDERS

BACKBONE = dict(
    _delete_=True,
    type='ResNet',
    depth=18,
    base_channels=8,
    stem_channels=8,
    num_stages=3,
    strides=(1, 2, 2),
    dilations=(1, 1, 1),
    out_indices=(1, 2),
    norm_eval=False,
)
NECK = dict(_delete_=True, type='FPN', in_channels=[16, 32], out_channels=32, num_outs=2)
HEAD = dict(num_classes=1, in_channels=32, feat_channels=32, stacked_convs=1)
STRIDES = [8, 16]
ANCHORS = dict(_delete_=True, type='AnchorGenerator', scales=[2, 3], ratios=[1.0], strides=STRIDES)
FEW_PROPOSALS = dict(nms_pre=30, max_per_img=20)
FAMILIES = {
    'yolo/yolov3_d53_8xb8-320-273e_coco.py': dict(
        bbox_head=dict(
            num_classes=1,
            in_channels=[32, 32],
            out_channels=[32, 32],
            featmap_strides=STRIDES,
            anchor_generator=dict(base_sizes=[[(18, 18)], [(40, 40)]], strides=STRIDES),
        )
    ),
    'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py': dict(
        rpn_head=dict(in_channels=32, feat_channels=32, anchor_generator=ANCHORS),
        roi_head=dict(
            bbox_roi_extractor=dict(
                roi_layer=dict(output_size=3), out_channels=32, featmap_strides=[8]
            ),
            bbox_head=dict(num_classes=1, in_channels=32, roi_feat_size=3, fc_out_channels=32),
        ),
        train_cfg=dict(rpn_proposal=FEW_PROPOSALS),
        test_cfg=dict(rpn=FEW_PROPOSALS),
    ),
    'retinanet/retinanet_r50_fpn_1x_coco.py': dict(bbox_head=dict(HEAD, anchor_generator=ANCHORS)),
    'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py': dict(
        bbox_head=dict(
            HEAD, strides=STRIDES, regress_ranges=((-1, 64), (64, 1e8)), norm_on_bbox=True
        )
    ),
    'atss/atss_r50_fpn_1x_coco.py': dict(
        bbox_head=dict(HEAD, anchor_generator=dict(strides=STRIDES, octave_base_scale=3))
    ),
    'rtmdet/rtmdet_tiny_8xb32-300e_coco.py': dict(
        bbox_head=dict(HEAD, anchor_generator=dict(strides=STRIDES))
    ),
}


@pytest.fixture(scope='module')
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp('families')
    write_shapes(folder / 'base.json', 32, ['circle'], size=64, seed=0)
    write_shapes(folder / 'new.json', 32, ['circle', 'square'], ['square'], size=64, seed=1)
    write_shapes(folder / 'val.json', 12, ['circle', 'square'], size=64, seed=2)
    return folder


def train_with_stock_mmdet(name, data, changes):
    stock = Config.fromfile(CONFIG_FOLDERS['mmdet'] / name)
    stock.merge_from_dict(copy.deepcopy(dict(model=dict(changes, backbone=BACKBONE, neck=NECK))))
    stock.model.data_preprocessor.update(mean=[128] * 3, std=[64] * 3)
    resize = dict(type='Resize', scale=(64, 64), keep_ratio=True)
    dataset = dict(
        type='CocoDataset',
        ann_file=str(data / 'base.json'),
        data_prefix=dict(img=str(data / 'base')),
        metainfo=dict(classes=('circle',)),
        pipeline=[LOAD[0], resize, *LOAD[1:]],
    )
    cfg = dict(
        model=stock.model,
        default_scope='mmdet',
        work_dir='stock',
        randomness=dict(seed=0),
        train_dataloader=dict(batch_size=4, sampler=dict(type='InfiniteSampler'), dataset=dataset),
        train_cfg=dict(by_epoch=False, max_iters=150),
        optim_wrapper=dict(optimizer=dict(type='Adam', lr=0.005)),
        param_scheduler=dict(type='CosineAnnealingLR', by_epoch=False),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=150)),
        test_dataloader=dict(dataset=dataset),
        test_cfg=dict(),
        test_evaluator=dict(type='CocoMetric'),
    )
    Runner.from_cfg(Config(cfg)).train()
    return 'stock/iter_150.pth'


@pytest.mark.parametrize('name', FAMILIES, ids=lambda name: name.partition('/')[0])
def test_a_family_grows_trains_and_detects_the_new_class(name, data):
    base = train_with_stock_mmdet(name, data, FAMILIES[name])
    if name.startswith(('yolo', 'faster')):  # A head reads any family's maps alike.
        quick = {'train_cfg.max_iters': 100, 'branch.size': 128, 'branch.most_views': 64}
        options = dict(val=data / 'val.json', encoder='own', cfg_options=quick)
        means = add_classes(base, data / 'new.json', 'out', **options)['means']
        assert means['new']['ap_after'] > 0.5
        assert means['old']['ap_after'] >= 0.99 * means['old']['ap_before']

    options = dict(val=data / 'val.json', encoder='own', shots=10, no_train=True)
    untrained = add_classes(base, data / 'new.json', 'untrained', **options)['means']
    assert untrained['new']['ap_after'] > 0.02 and untrained['old']['ap_after'] > 0.3

    if find_spec('onnxruntime'):
        images = sorted((data / 'val').iterdir())[:4]
        assert_onnx_agrees(export('untrained', 'grown.onnx'), 'untrained', images)

    # The whole detector, grown but not trained, gives the old class's logits and deltas unchanged.
    old, model = Predictor(base, device='cpu', fast=False).model, DetectorFile.open(base).model
    set_class_count(model, 2)
    grown = MODELS.build(model).eval()
    grown.load_state_dict(
        fit_weights(read_checkpoint(base), grown, ClassList(['circle', 'square']))
    )
    image = torch.randn(1, 3, 64, 64)
    for before, after in zip(*(old_outputs(model, image) for model in (old, grown)), strict=True):
        torch.testing.assert_close(after, before)

    image = str(data / 'val/0000.jpg')
    theirs = DetInferencer(weights='untrained/model.pth', show_progress=False)(image)[
        'predictions'
    ][0]
    ours = detect('untrained', image)
    assert [box['score'] for box in ours[:3]] == pytest.approx(theirs['scores'][:3], abs=1e-3)


def test_a_detector_with_deformable_convolutions_learns_and_grows(data):
    name = 'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'
    head = dict(FAMILIES[name]['bbox_head'], dcn_on_last_conv=True)
    base = train_with_stock_mmdet(name, data, dict(bbox_head=head))
    assert read_checkpoint(base).weights['bbox_head.cls_convs.0.conv.conv_offset.weight'].any()
    options = dict(val=data / 'val.json', encoder='own', shots=10, no_train=True)
    assert add_classes(base, data / 'new.json', 'out', **options)['means']['old']['ap_after'] > 0.5


def old_outputs(model, image):
    """The first class's logits, and the box deltas."""
    maps = model.extract_feat(image)
    if hasattr(model, 'roi_head'):
        found = model.roi_head._bbox_forward(maps, torch.tensor([[0.0, 8, 8, 40, 40]]))
        return found['cls_score'][:, [0, -1]], found['bbox_pred'][:, :4]
    logits, *rest = (levels[0] for levels in model.bbox_head(maps))
    return [logits[:, :6]] if not rest else [logits[:, :: model.bbox_head.num_classes], *rest]
