"""Lets stock mmdet run on mmcv-lite and a new torch, with no other part of our package."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

# Empty packages in place of ours, whose own imports would load all the rest.
for name in ('mmdet_incfew', 'mmdet_incfew.upstream'):
    spec = find_spec(name)
    assert spec
    sys.modules[name] = module_from_spec(spec)
for mend in ('mmcv_ops', 'find_loader', 'metric_pool', 'safe_checkpoints'):
    import_module(f'mmdet_incfew.upstream.{mend}').install()
