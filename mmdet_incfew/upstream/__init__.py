"""Mends for mmcv, mmengine and mmdet: one gap a file."""

from importlib.util import find_spec

if find_spec('mmcv') is None:
    raise ImportError('mmdet_incfew needs mmcv: run  pip install "mmcv-lite>=2.1,<2.2"')

try:
    import cv2  # noqa: F401
except ImportError as error:
    raise ImportError(
        f'OpenCV does not load ({error}); on a slim server, run  apt install libgl1 libglib2.0-0'
    ) from None

from . import config_inheritance, mmcv_ops, mmcv_strides, safe_checkpoints

mmcv_ops.install()
mmcv_strides.install()
safe_checkpoints.install()
config_inheritance.install()
