# Label selection without attention.
_base_ = './yolov3_mbv2_finetune_10e_voc-small.py'

train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='PseudoLabelDataset',
        overlap='ciou',
        dataset=_base_.train_dataloader.dataset,
    )
)
custom_hooks = [
    dict(type='FreezeScheduleHook', stages=[dict(train='bbox_head.convs_pred'), dict(begin=4)]),
    *_base_.custom_hooks,
]
