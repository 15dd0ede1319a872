# Plain fine-tuning on the new classes' boxes. It forgets the old ones.
_base_ = './yolov3_mbv2_20e_voc-small-base.py'

task = dict(step=1, base_work_dir='work_dirs/yolov3_mbv2_20e_voc-small-base')

model = dict(bbox_head=dict(type='CIoUYOLOV3Head'))
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations', with_bbox=True),
            dict(type='RandomResize', scale=[(192, 192), (256, 256)], keep_ratio=True),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackDetInputs'),
        ]
    )
)
train_cfg = dict(max_epochs=10, val_interval=10)
optim_wrapper = dict(
    optimizer=dict(type='Adam', lr=0.004, weight_decay=0),
    paramwise_cfg=dict(_delete_=True, custom_keys=dict(backbone=dict(lr_mult=0.25))),
)
custom_hooks = [
    dict(type='EMAHook', ema_type='ExpMomentumEMA', momentum=0.0005, gamma=300, update_buffers=True)
]
