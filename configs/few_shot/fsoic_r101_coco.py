# Choose the run with, for example, `--cfg-options task.shots=30 task.seed=1`.
_base_ = ['./_base_/fsoic_r101.py', './_base_/coco_800.py']

task = dict(
    split=1,
    shots=10,
    seed=0,
    labels='all',
    base_work_dir='work_dirs/faster-rcnn_r101-afpn_110k_coco-base',
)
train_cfg = dict(max_iters=dict(_delete_=True, by_shots={10: 30000, 30: 40000}))
param_scheduler = [
    dict(
        type='MultiStepLR',
        by_epoch=False,
        milestones=dict(by_shots={10: [20000], 30: [30000]}),
        gamma=0.3,
    )
]
