# What `incfew add` writes for ten classes on the small YOLOv3.
_base_ = '../incremental/small/yolov3_mbv2_20e_voc-small-base.py'

task = dict(step=1, base_work_dir='work_dirs/yolov3_mbv2_20e_voc-small-base')
branch = dict(encoder='vit_small_patch14_dinov2.lvd142m', frozen=False)

train_dataloader = dict(batch_size=8, sampler=dict(type='InfiniteSampler'), batch_sampler=None)
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=2000, val_interval=2000)
optim_wrapper = dict(
    _delete_=True,
    type='OptimWrapper',
    optimizer=dict(type='MuonAdamW', lr=3e-3, betas=(0.9, 0.99), weight_decay=0.05),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=100),
    dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=200))
log_processor = dict(by_epoch=False)
