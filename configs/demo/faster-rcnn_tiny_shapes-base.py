# A Faster R-CNN small enough to learn three shapes from nothing in a minute on a CPU.
_base_ = ['../_base_/runtime.py', 'mmdet::_base_/models/faster-rcnn_r50_fpn.py']

data_root = 'work_dirs/demo/data'
task = dict(new_classes=['circle', 'square', 'triangle'])

model = dict(
    backbone=dict(
        depth=18,
        base_channels=16,
        stem_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=-1,
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[32, 64], out_channels=32, num_outs=2),
    rpn_head=dict(
        in_channels=32,
        feat_channels=32,
        anchor_generator=dict(scales=[3], ratios=[1.0], strides=[8, 16]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=5, sampling_ratio=1), out_channels=32, featmap_strides=[8]
        ),
        bbox_head=dict(
            in_channels=32, roi_feat_size=5, fc_out_channels=128, reg_class_agnostic=True
        ),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=64)),
        rpn_proposal=dict(nms_pre=60, max_per_img=40),
        rcnn=dict(sampler=dict(num=32)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=60, max_per_img=40)),
)

pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(128, 128), keep_ratio=True),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        type='AnnotationDataset',
        ann_file='base.json',
        pipeline=[*pipeline[:-1], dict(type='RandomFlip', prob=0.5), pipeline[-1]],
    ),
)
val_dataloader = dict(
    batch_size=8,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(type='AnnotationDataset', ann_file='val.json', test_mode=True, pipeline=pipeline),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='OldNewVOCMetric', eval_mode='area')
test_evaluator = val_evaluator
del pipeline

train_cfg = dict(type='IterBasedTrainLoop', max_iters=400, val_interval=1000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=0.003, weight_decay=0.01))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=20),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=1000))
log_processor = dict(by_epoch=False)
