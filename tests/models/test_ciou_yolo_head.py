import math

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData

from mmdet_incfew.models.dense_heads import grid_assignment

BCE = dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum')


def head(kind='CIoUYOLOV3Head'):
    """One 32-pixel anchor in each cell of a 4x4 grid."""
    return MODELS.build(
        ConfigDict(
            type=kind,
            num_classes=2,
            in_channels=[4],
            out_channels=[4],
            featmap_strides=[32],
            anchor_generator=dict(
                type='YOLOAnchorGenerator', base_sizes=[[(32, 32)]], strides=[32]
            ),
            loss_cls=BCE,
            loss_conf=BCE,
            train_cfg=dict(assigner=dict(type='GridAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5)),
        )
    )


def instances(*boxes):
    return InstanceData(
        bboxes=torch.tensor(boxes).float().view(-1, 4), labels=torch.arange(len(boxes)) % 2
    )


def test_box_loss_by_hand():
    # All-zero outputs predict the anchor, (32, 32, 64, 64): IoU 0.25, centres 4 pixels apart.
    loss = head().loss_by_feat([torch.zeros(1, 7, 4, 4)], [instances([36, 32, 44, 64])], [{}])
    v = 4 / math.pi**2 * (math.atan(1) - math.atan(8 / 32)) ** 2
    ciou = 0.25 - 8**2 / (2 * 32**2) - v * v / (1 - 0.25 + v)
    assert loss['loss_bbox'].item() == pytest.approx((2 - 8 * 32 / 128**2) * (1 - ciou), rel=1e-5)


def test_class_and_objectness_losses_equal_the_stock_heads():
    maps = [torch.randn(3, 7, 4, 4)]
    truths = [
        instances([5, 5, 40, 30], [60, 70, 120, 110]),
        instances(),
        instances([50, 9, 90, 44]),
    ]
    ours, stock = (
        head(kind).loss_by_feat(maps, truths, [{}] * 3) for kind in ('CIoUYOLOV3Head', 'YOLOV3Head')
    )
    for name in ('loss_cls', 'loss_conf'):
        torch.testing.assert_close(ours[name], sum(stock[name]))


@pytest.mark.parametrize('truth', [instances(), instances([100, 100, 126, 126])])
@pytest.mark.parametrize(
    ('ignored', 'cells'), [([40, 8, 48, 16], [[0, 1]]), ([0, 0, 96, 32], [[0, 0], [0, 1], [0, 2]])]
)
def test_ignored_boxes_are_not_background(truth, ignored, cells):
    maps = torch.zeros(1, 7, 4, 4, requires_grad=True)
    sum(head().loss_by_feat([maps], [truth], [{}], [instances(ignored)]).values()).backward()
    assert (maps.grad[0, 4] == 0).nonzero().tolist() == cells


def test_bad_boxes_and_huge_outputs_give_finite_gradients():
    maps = torch.full((1, 7, 4, 4), 200.0, requires_grad=True)
    truth = instances([5, 5, 5, 20], [130, 130, 150, 150], [30, 30, 10, 10], [90, 90, 200, 200])
    sum(head().loss_by_feat([maps], [truth], [{}]).values()).backward()
    assert maps.grad.isfinite().all()


@pytest.mark.parametrize('seed', range(24))
def test_a_batch_is_assigned_as_mmdet_assigns_each_image(seed, monkeypatch):
    torch.manual_seed(seed)
    monkeypatch.setattr(grid_assignment, 'MOST_PAIRS', 2000 if seed % 2 else 10**9)
    rules = dict(type='GridAssigner', pos_iou_thr=0.5, min_pos_iou=0.2 * (seed % 5 == 0))
    rules.update(neg_iou_thr=(0.1, 0.4) if seed % 3 == 0 else 0.4, gt_max_assign_all=seed % 4 > 0)
    levels = [[(60, 40), (40, 60)], [(16, 16), (30, 20)]]
    anchors = dict(type='YOLOAnchorGenerator', base_sizes=levels, strides=[32, 16])
    shape = dict(in_channels=[4, 4], out_channels=[4, 4], featmap_strides=[32, 16])
    cfg = ConfigDict(shape, anchor_generator=anchors, train_cfg=dict(assigner=rules))
    stock, sizes = MODELS.build(ConfigDict(cfg, type='YOLOV3Head', num_classes=2)), [(3, 4), (6, 8)]
    priors = stock.prior_generator.grid_priors(sizes, device='cpu')
    strides = torch.cat([torch.full((len(p), 1), s) for p, s in zip(priors, (32, 16), strict=True)])
    # On a coarse lattice, so that overlaps tie and centres fall on the cells' edges.
    images = [
        8.0 * torch.randint(1, 7, (count, 2, 2)).cumsum(1).flatten(1) for count in (9, 0, 30, 1)
    ]
    boxes = grid_assignment.BatchBoxes(torch.cat(images), list(map(len, images)))
    grid = grid_assignment.Grid(torch.cat(priors), strides)
    first = 0
    for ours, corners in zip(
        grid_assignment.assign(stock.assigner, grid, boxes), images, strict=True
    ):
        flags = torch.cat(stock.responsible_flags(sizes, corners, 'cpu'))
        candidates = InstanceData(priors=grid.anchors, responsible_flags=flags)
        theirs = stock.assigner.assign(candidates, instances(*corners.tolist())).gt_inds
        assert ours.tolist() == (theirs + first * (theirs > 0)).tolist()
        first += len(corners)
