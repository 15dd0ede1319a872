# The same images with the true boxes of the old classes too: what perfect pseudo labels would give.
_base_ = './yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py'

task = dict(labels='all')
train_dataloader = dict(dataset=dict(_delete_=True, **_base_.train_dataloader.dataset.dataset))
