_base_ = './yolov3_d53_ciou_30e-40e_voc07-paper.py'

train_dataloader = dict(dataset=dict(overlap='diou'))
