# The paper's method on COCO 2017: 40+40, or with `--cfg-options task.protocol=70+10`.
_base_ = './yolov3_d53_140e_coco-base.py'

task = dict(step=1, base_work_dir='work_dirs/yolov3_d53_140e_coco-base')

model = dict(backbone=dict(type='CBAMDarknet'))
train_dataloader = dict(
    dataset=dict(_delete_=True, type='PseudoLabelDataset', dataset=_base_.train_dataloader.dataset)
)
train_cfg = dict(max_epochs=70)
custom_hooks = [
    dict(
        type='FreezeScheduleHook',
        stages=[dict(train=['*.cbam', 'bbox_head.convs_pred']), dict(begin=30)],
    ),
    *_base_.custom_hooks,
]
