# FSOIC's base detector: attention in the FPN, and smooth L1 for both box losses.
_base_ = './faster-rcnn_r101.py'

model = dict(
    neck=dict(type='AttentionFPN'),
    rpn_head=dict(loss_bbox=dict(type='SmoothL1Loss', beta=1.0)),
    roi_head=dict(bbox_head=dict(loss_bbox=dict(type='SmoothL1Loss', beta=1.0))),
)
