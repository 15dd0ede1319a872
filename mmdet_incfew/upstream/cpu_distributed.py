"""mmengine (to 0.10.7) assumes a GPU under `--launcher pytorch`."""

import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device


def allow_cpu_launch(cfg: Config) -> None:
    """Joins the ranks over gloo, and keeps the model wrapper from naming a device."""
    if cfg.get('launcher') != 'pytorch' or get_device() != 'cpu':
        return
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group('gloo')
    defaults = dict(
        broadcast_buffers=False, find_unused_parameters=cfg.get('find_unused_parameters', False)
    )
    cfg.model_wrapper_cfg = {**defaults, **(cfg.get('model_wrapper_cfg') or {}), 'device_ids': None}
