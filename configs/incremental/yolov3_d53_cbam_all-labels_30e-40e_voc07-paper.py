# The same images with the true boxes of the old classes too: what perfect pseudo labels would give.
_base_ = './yolov3_d53_cbam_ciou_30e-40e_voc07-paper.py'

task = dict(labels='all')
train_dataloader = dict(dataset=dict(_delete_=True, **_base_.train_dataloader.dataset.dataset))
