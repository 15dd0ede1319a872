# Choose the run with, for example, `--cfg-options task.split=2 task.shots=5 task.seed=1`.
_base_ = ['./_base_/fsoic_r101.py', './_base_/voc_800.py']

task = dict(
    split=1,
    shots=10,
    seed=0,
    labels='all',
    base_work_dir='work_dirs/faster-rcnn_r101-afpn_18k_voc-base',
)
