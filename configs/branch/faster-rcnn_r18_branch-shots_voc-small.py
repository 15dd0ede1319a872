# The `auto` recipe for a few shots, on the small Faster R-CNN. Only the new classes need shots.
_base_ = '../few_shot/small/faster-rcnn_r18_8e_voc-small-base.py'

task = dict(step=1, shots=10, base_work_dir='work_dirs/faster-rcnn_r18_8e_voc-small-base')
# With `train=False` this is `--no-train`.
branch = dict(encoder='vit_small_patch14_dinov2.lvd142m')

train_dataloader = dict(batch_size=8, sampler=dict(type='InfiniteSampler'), batch_sampler=None)
# Forty times the root of the five classes' images.
train_cfg = dict(
    _delete_=True,
    type='IterBasedTrainLoop',
    max_iters=dict(by_shots={1: 90, 2: 125, 3: 155, 5: 200, 10: 280, 30: 490}),
)
optim_wrapper = dict(
    _delete_=True,
    type='OptimWrapper',
    optimizer=dict(type='MuonAdamW', lr=3e-3, betas=(0.9, 0.99), weight_decay=0.05),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=10),
    dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=50))
log_processor = dict(by_epoch=False)
