# What `incfew add` writes for ten classes on the small YOLOv3.
_base_ = '../incremental/small/yolov3_mbv2_20e_voc-small-base.py'

task = dict(step=1, base_work_dir='work_dirs/yolov3_mbv2_20e_voc-small-base')
branch = dict(encoder='vit_small_patch14_dinov2.lvd142m', frozen=False)

train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations', with_bbox=True),
            dict(type='RandomResize', scale=[(179, 179), (333, 333)], keep_ratio=True),
            dict(type='RandomCrop', crop_size=(256, 256), allow_negative_crop=True),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackDetInputs'),
        ]
    ),
)
train_cfg = dict(max_epochs=4, val_interval=4)
optim_wrapper = dict(paramwise_cfg=None)
