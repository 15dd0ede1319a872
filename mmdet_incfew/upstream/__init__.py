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
    config_writing,
    find_loader,
    loose_loading,
    metric_pool,
    option_spaces,
    safe_checkpoints,
    ssd_head,
    thin_images,
)

child_processes.install()
config_inheritance.install()
config_writing.install()
find_loader.install()
loose_loading.install()
metric_pool.install()
option_spaces.install()
safe_checkpoints.install()
ssd_head.install()
thin_images.install()
