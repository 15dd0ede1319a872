# FSOIC: attention, freezing by shot count, twice the proposals, and calibration.
_base_ = './tfa_r18_4k_voc-small.py'

task = dict(base_work_dir='work_dirs/faster-rcnn_r18-afpn_8e_voc-small-base')

smooth_l1 = dict(type='SmoothL1Loss', beta=1.0)
model = dict(
    neck=dict(type='AttentionFPN'),
    rpn_head=dict(loss_bbox=smooth_l1),
    roi_head=dict(
        type='TemplateCalibrationRoIHead', alpha=0.5, caution=2, bbox_head=dict(loss_bbox=smooth_l1)
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=600, max_per_img=600),
        rcnn=dict(assigner=dict(pos_iou_thr=0.4, neg_iou_thr=0.4, min_pos_iou=0.4)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=400, max_per_img=200)),
)
del smooth_l1

frozen = {
    1: ['backbone', 'neck', 'rpn_head', '*.shared_fcs'],
    3: ['backbone', '*.shared_fcs'],
    5: ['backbone'],
}
custom_hooks = [dict(type='FreezeScheduleHook', stages=[dict(freeze=dict(by_shots=frozen))])]
del frozen

train_cfg = dict(max_iters=600)
optim_wrapper = dict(optimizer=dict(lr=dict(by_shots={1: 1e-4, 5: 5e-4, 10: 2e-3})))
