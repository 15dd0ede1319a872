# The paper's method on the usual protocols, whose base sees VOC 2007 alone.
# Choose one with, for example, `--cfg-options task.protocol=15+1x5 task.step=2`.
_base_ = './yolov3_d53_cbam_ciou_30e-40e_voc07-paper.py'

task = dict(base_work_dir='work_dirs/yolov3_d53_140e_voc07-base')
