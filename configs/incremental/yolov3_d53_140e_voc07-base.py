# The old model of the usual protocols, on VOC 2007 alone. `task.protocol` sets its classes.
_base_ = ['./_base_/yolov3_d53.py', './_base_/pipelines_544.py', '../_base_/datasets/voc.py']

task = dict(protocol='10+10', step=0)

train_dataloader = dict(dataset=dict(ann_file='VOC2007/ImageSets/Main/trainval.txt'))
val_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
test_dataloader = val_dataloader
