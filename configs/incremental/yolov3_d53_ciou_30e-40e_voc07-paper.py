# The paper's step without attention: label selection alone.
_base_ = './yolov3_d53_140e_voc07-base.py'

task = dict(step=1, base_work_dir='work_dirs/yolov3_d53_140e_voc0712-base')

train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='PseudoLabelDataset',
        overlap='ciou',
        dataset=_base_.train_dataloader.dataset,
    )
)
train_cfg = dict(max_epochs=70)
custom_hooks = [
    dict(type='FreezeScheduleHook', stages=[dict(train='bbox_head.convs_pred'), dict(begin=30)]),
    *_base_.custom_hooks,
]
