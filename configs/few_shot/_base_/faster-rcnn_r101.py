# Faster R-CNN on ResNet-101, with TFA's base schedule for VOC.
_base_ = ['../../_base_/runtime.py', 'mmdet::_base_/models/faster-rcnn_r50_fpn.py']

model = dict(
    type='FewShotFasterRCNN',
    backbone=dict(depth=101, init_cfg=dict(checkpoint='torchvision://resnet101')),
)

# Iterations and rates are written for this batch, and follow the real one.
schedule_batch_size = 16
train_cfg = dict(type='IterBasedTrainLoop', max_iters=18000, val_interval=18000)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='SGD', lr=0.02, momentum=0.9, weight_decay=0.0001)
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=100),
    dict(type='MultiStepLR', by_epoch=False, milestones=[12000, 16000]),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=2000))
log_processor = dict(by_epoch=False)
