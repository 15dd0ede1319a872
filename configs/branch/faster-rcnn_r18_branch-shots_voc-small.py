# The `auto` recipe for a few shots, on the small Faster R-CNN. Only the new classes need shots.
_base_ = '../few_shot/small/faster-rcnn_r18_8e_voc-small-base.py'

task = dict(step=1, shots=10, base_work_dir='work_dirs/faster-rcnn_r18_8e_voc-small-base')
# With `train=False` this is `--no-train`.
branch = dict(encoder='vit_small_patch14_dinov2.lvd142m', share=False)

train_dataloader = dict(
    batch_size=8,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations', with_bbox=True),
            dict(type='RandomResize', scale=[(224, 224), (416, 416)], keep_ratio=True),
            dict(type='RandomCrop', crop_size=(320, 320), allow_negative_crop=True),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackDetInputs'),
        ]
    ),
)
# Three iterations for each box of the five classes.
train_cfg = dict(
    _delete_=True,
    type='IterBasedTrainLoop',
    max_iters=dict(by_shots={1: 20, 2: 30, 3: 45, 5: 75, 10: 150, 30: 450}),
)
faster = dict(lr_mult=3.3)
optim_wrapper = dict(
    _delete_=True,
    type='AmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=6e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={'fc_cls': faster, 'fc_reg': faster}),
    clip_grad=dict(max_norm=35),
)
del faster
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=7),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=50))
log_processor = dict(by_epoch=False)
