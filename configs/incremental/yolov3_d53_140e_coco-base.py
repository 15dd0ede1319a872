# The old model of the COCO protocols: the first 40 classes, or 70 with `task.protocol=70+10`.
_base_ = ['./_base_/yolov3_d53.py', './_base_/pipelines_544.py', '../_base_/datasets/coco.py']

task = dict(protocol='40+40', step=0)

train_dataloader = dict(dataset=dict(ann_file='annotations/instances_train2017.json'))
val_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
test_dataloader = val_dataloader
