# FSOIC's small base: as in the paper, attention is there from the start.
_base_ = './faster-rcnn_r18_8e_voc-small-base.py'

model = dict(neck=dict(type='AttentionFPN'))
