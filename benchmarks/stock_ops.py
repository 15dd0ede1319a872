"""Lets stock mmdet run on mmcv-lite and a new torch, with no other part of our package."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

package = find_spec('mmdet_incfew')
assert package and package.origin
sys.path.append(str(Path(package.origin).with_name('upstream')))
for mend in ('mmcv_ops', 'find_loader', 'metric_pool', 'safe_checkpoints'):
    import_module(mend).install()
