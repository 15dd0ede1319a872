"""mmengine (to 0.10.7) assumes a GPU under `--launcher pytorch`."""

import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed


def join_ranks(cfg: Config) -> None:
    """Starts the process group. On a CPU that means gloo, and a model wrapper with no device."""
    launcher = cfg.get('launcher', 'none')
    on_cpu = launcher == 'pytorch' and get_device() == 'cpu'
    if on_cpu:
        unused = cfg.get('find_unused_parameters', False)
        wrapper = dict(broadcast_buffers=False, find_unused_parameters=unused)
        cfg.model_wrapper_cfg = wrapper | dict(cfg.get('model_wrapper_cfg') or {}, device_ids=None)
    if launcher == 'none' or is_distributed():
        return
    if on_cpu:
        torch.distributed.init_process_group('gloo')
    else:
        init_dist(launcher, **cfg.get('env_cfg', {}).get('dist_cfg', {}))
