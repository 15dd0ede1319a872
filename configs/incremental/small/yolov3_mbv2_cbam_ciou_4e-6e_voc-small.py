# The small paper recipe: label selection and attention.
_base_ = './yolov3_mbv2_ciou_4e-6e_voc-small.py'

# Stage 2 is frozen in this backbone, so attention there would never train.
model = dict(backbone=dict(type='CBAMMobileNetV2', cbam_stages=(3, 4, 5, 6)))
custom_hooks = [
    dict(
        type='FreezeScheduleHook',
        stages=[dict(train=['*.cbam', 'bbox_head.convs_pred']), dict(begin=4)],
    ),
    _base_.custom_hooks[1],
]
