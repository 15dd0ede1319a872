_base_ = ['./_base_/faster-rcnn_r101.py', './_base_/coco_800.py']

task = dict(split=1, step=0)
train_cfg = dict(max_iters=110000, val_interval=110000)
param_scheduler = [
    _base_.param_scheduler[0],
    dict(_base_.param_scheduler[1], milestones=[85000, 100000]),
]
