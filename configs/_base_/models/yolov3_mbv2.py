# A YOLOv3 of 3.7 million weights, for 256-pixel images and a CPU.
_base_ = './yolov3.py'

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(
        type='MobileNetV2',
        out_indices=(2, 4, 6),
        frozen_stages=2,
        init_cfg=dict(checkpoint='open-mmlab://mmdet/mobilenet_v2'),
    ),
    neck=dict(in_channels=[320, 96, 32], out_channels=[96, 96, 96]),
    bbox_head=dict(
        in_channels=[96, 96, 96],
        out_channels=[96, 96, 96],
        anchor_generator=dict(
            base_sizes=[
                [(110, 150), (190, 100), (215, 180)],
                [(42, 80), (85, 55), (70, 120)],
                [(12, 16), (20, 38), (40, 26)],
            ]
        ),
    ),
)
find_unused_parameters = True  # The backbone's last convolution feeds nothing.
