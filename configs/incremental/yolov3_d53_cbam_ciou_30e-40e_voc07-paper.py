# The paper's whole method: label selection and attention.
_base_ = './yolov3_d53_ciou_30e-40e_voc07-paper.py'

model = dict(backbone=dict(type='CBAMDarknet'))
custom_hooks = [
    dict(
        type='FreezeScheduleHook',
        stages=[dict(train=['*.cbam', 'bbox_head.convs_pred']), dict(begin=30)],
    ),
    _base_.custom_hooks[1],
]
