# YOLOv3 with the paper's optimiser, for a base of 140 epochs.
_base_ = ['../../_base_/runtime.py', '../../_base_/models/yolov3.py']

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=140, val_interval=10)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-4), clip_grad=dict(max_norm=35)
)
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=1e-6, convert_to_iter_based=True)]
auto_scale_lr = dict(enable=False, base_batch_size=4)
# The paper's "momentum 0.9995", with a warm-up so that the average forgets its starting weights.
custom_hooks = [
    dict(type='EMAHook', ema_type='ExpMomentumEMA', momentum=0.0005, update_buffers=True)
]
