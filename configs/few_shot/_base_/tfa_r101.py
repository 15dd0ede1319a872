# TFA: only a cosine classifier and the regressor train, on K boxes of every class.
_base_ = './faster-rcnn_r101.py'

model = dict(
    cache_gb=8,
    roi_head=dict(
        bbox_head=dict(cls_predictor_cfg=dict(type='NormedLinear', tempearture=20, bias=False))
    ),
)
custom_hooks = [dict(type='FreezeScheduleHook', stages=[dict(train=['*.fc_cls', '*.fc_reg'])])]
cached_views = 16  # Of the pipeline's 22: eleven sizes, flipped or not. 0 trains without a cache.

train_cfg = dict(
    max_iters=dict(_delete_=True, by_shots={k: 4000 * k for k in range(1, 31)}),
    val_interval=1000000,
)
optim_wrapper = dict(optimizer=dict(lr=0.001))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=10),
    dict(
        type='MultiStepLR',
        by_epoch=False,
        milestones=dict(by_shots={k: [3600 * k] for k in range(1, 31)}),
    ),
]
