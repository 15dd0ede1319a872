# YOLOv3 on Darknet-53 with the CIoU loss. `num_classes` is filled in from the task.
summed_bce = dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum')
model = dict(
    type='YOLOV3',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type='Darknet', init_cfg=dict(type='Pretrained', checkpoint='open-mmlab://darknet53')
    ),
    neck=dict(
        type='YOLOV3Neck', num_scales=3, in_channels=[1024, 512, 256], out_channels=[512, 256, 128]
    ),
    bbox_head=dict(
        type='CIoUYOLOV3Head',
        num_classes=1,
        in_channels=[512, 256, 128],
        # YOLOv3's published anchors. `mim run mmdet_incfew cluster_anchors` fits them to the base
        # data; a step always takes those of its old model.
        anchor_generator=dict(
            type='YOLOAnchorGenerator',
            base_sizes=[
                [(116, 90), (156, 198), (373, 326)],
                [(30, 61), (62, 45), (59, 119)],
                [(10, 13), (16, 30), (33, 23)],
            ],
            strides=[32, 16, 8],
        ),
        loss_cls=summed_bce,
        loss_conf=summed_bce,
    ),
    train_cfg=dict(assigner=dict(type='GridAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5)),
    test_cfg=dict(
        conf_thr=0.005,
        score_thr=0.05,
        nms_pre=1000,
        min_bbox_size=0,
        nms=dict(type='nms', iou_threshold=0.45),
        max_per_img=100,
    ),
)
del summed_bce
