"""Lets stock mmdet run on mmcv-lite and a new torch, with no other part of our package."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'
package = find_spec('mmdet_incfew')
assert package and package.origin
sys.path.append(str(Path(package.origin).with_name('upstream')))
import_module('mmcv_ops').install()
