_base_ = 'mmdet::_base_/default_runtime.py'

custom_imports = dict(imports=['mmdet_incfew'])
runner_type = 'IncFewRunner'
randomness = dict(seed=0)

# Two, because mmengine's own runner deletes the oldest checkpoint before it saves the next.
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
