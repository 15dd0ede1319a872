# TFA: only a cosine classifier and the regressor train, on K boxes of every class.
# Choose the run with, for example, `--cfg-options task.shots=5 task.seed=1`.
_base_ = './faster-rcnn_r18_8e_voc-small-base.py'

task = dict(
    step=1,
    shots=10,
    seed=0,
    labels='all',
    base_work_dir='work_dirs/faster-rcnn_r18_8e_voc-small-base',
)

model = dict(
    roi_head=dict(
        bbox_head=dict(cls_predictor_cfg=dict(type='NormedLinear', tempearture=20, bias=False))
    )
)
custom_hooks = [dict(type='FreezeScheduleHook', stages=[dict(train=['*.fc_cls', '*.fc_reg'])])]
cached_views = 8  # A flip has two outcomes, and equal views are cached once.

train_dataloader = dict(sampler=dict(type='InfiniteSampler'))
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=4000, val_interval=4000)
optim_wrapper = dict(
    _delete_=True,
    type='AmpOptimWrapper',
    optimizer=dict(
        type='SGD',
        lr=dict(by_shots={1: 1.5e-5, 5: 1.75e-4, 10: 1e-3}),
        momentum=0.9,
        weight_decay=0.0001,
    ),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=20),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
schedule_batch_size = 8
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=4000), logger=dict(interval=100))
log_processor = dict(by_epoch=False)
