# FSOIC: attention, freezing by shot count, extra proposals and calibration. VOC's schedule.
_base_ = './faster-rcnn_r101-afpn.py'

model = dict(
    cache_gb=8,
    roi_head=dict(
        type='TemplateCalibrationRoIHead',
        alpha=0.5,
        caution=2,  # A few shots flatter a classifier.
        bbox_head=dict(cls_predictor_cfg=dict(type='NormedLinear', tempearture=20, bias=False)),
    ),
    train_cfg=dict(
        rpn_proposal=dict(max_per_img=2000),
        rcnn=dict(
            assigner=dict(pos_iou_thr=0.4, neg_iou_thr=0.4, min_pos_iou=0.4), sampler=dict(num=256)
        ),
    ),
    test_cfg=dict(rpn=dict(nms_pre=2000, max_per_img=2000)),
)

frozen = {
    1: ['backbone', 'neck', 'rpn_head', '*.shared_fcs'],
    3: ['backbone', '*.shared_fcs'],
    5: ['backbone'],
}
custom_hooks = [dict(type='FreezeScheduleHook', stages=[dict(freeze=dict(by_shots=frozen))])]
del frozen
# From 3 shots the backbone's maps would be cached, at 50 MB a view: too much for any budget.
cached_views = dict(by_shots={1: 16, 3: 0})

train_cfg = dict(
    max_iters=dict(_delete_=True, by_shots={1: 6000, 2: 7000, 3: 8000, 5: 9000, 10: 13000}),
    val_interval=1000000,
)
optim_wrapper = dict(optimizer=dict(lr=0.001))
param_scheduler = [
    dict(
        type='MultiStepLR',
        by_epoch=False,
        milestones=dict(
            by_shots={1: [3500], 2: [5000], 3: [4000, 6000], 5: [5000, 7000], 10: [7000, 11000]}
        ),
        gamma=dict(by_shots={1: 0.1, 5: 0.5}),
    )
]
