# Two more shapes, from images in which the first three are not labelled.
_base_ = './faster-rcnn_tiny_shapes-base.py'

task = dict(new_classes=['star', 'cross'])
load_from = 'work_dirs/demo/base'

train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='PseudoLabelDataset',
        score_thr=0.5,
        dataset=dict(_base_.train_dataloader.dataset, ann_file='step.json'),
    )
)
train_cfg = dict(max_iters=300)
custom_hooks = [
    dict(type='FreezeScheduleHook', by_epoch=False, stages=[dict(train='roi_head'), dict(begin=50)])
]
