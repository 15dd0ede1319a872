"""Mends for mmcv, mmengine and mmdet: one gap a file."""

try:
    import cv2  # noqa: F401
except ImportError as error:
    raise ImportError(
        f'OpenCV does not load ({error}); on a slim server, run  apt install libgl1 libglib2.0-0'
    ) from None

from . import mmcv_ops

mmcv_ops.install()  # First: mmdet's models do not import without it.

from . import (  # noqa: E402
    child_processes,
    config_inheritance,
    find_loader,
    metric_pool,
    safe_checkpoints,
    ssd_head,
)

child_processes.install()
config_inheritance.install()
find_loader.install()
metric_pool.install()
safe_checkpoints.install()
ssd_head.install()
