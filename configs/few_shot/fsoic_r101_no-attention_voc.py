_base_ = './fsoic_r101_voc.py'

task = dict(base_work_dir='work_dirs/faster-rcnn_r101_18k_voc-base')
model = dict(neck=dict(type='FPN'))
