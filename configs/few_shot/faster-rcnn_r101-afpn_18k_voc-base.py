_base_ = ['./_base_/faster-rcnn_r101-afpn.py', './_base_/voc_800.py']

task = dict(split=1, step=0)
