# The paper's barest variant: no attention, no extra proposals, no calibration.
_base_ = './fsoic_r101_no-extra-proposals_voc.py'

task = dict(base_work_dir='work_dirs/faster-rcnn_r101_18k_voc-base')
model = dict(neck=dict(type='FPN'), roi_head=dict(alpha=1.0))
