# Training is the same as with calibration, so `mim test` with this config scores that checkpoint.
_base_ = './fsoic_r101_voc.py'

model = dict(roi_head=dict(alpha=1.0))
