# One more shape from five examples, with five of each known shape beside them.
_base_ = './faster-rcnn_tiny_shapes-base.py'

task = dict(new_classes='diamond', shots=5, labels='all')
load_from = 'work_dirs/demo/step'

model = dict(
    type='FewShotFasterRCNN',
    neck=dict(type='AttentionFPN'),
    roi_head=dict(
        type='TemplateCalibrationRoIHead',
        bbox_head=dict(cls_predictor_cfg=dict(type='NormedLinear', bias=False)),
    ),
)
custom_hooks = [dict(type='FreezeScheduleHook', stages=[dict(freeze='backbone')])]
cached_views = 8

train_dataloader = dict(dataset=dict(ann_file='shots.json'))
train_cfg = dict(max_iters=100)
optim_wrapper = dict(optimizer=dict(lr=0.001))
