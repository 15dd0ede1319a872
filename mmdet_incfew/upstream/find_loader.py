"""mmengine (to 0.11) looks for mmcv's ops with `pkgutil.find_loader`, gone since Python 3.14.

It asks whenever it wraps a model or builds a `paramwise_cfg`. `mmcv_ops` makes the answer yes.
"""

from importlib import import_module

CALLERS = ('mmengine.model.utils', 'mmengine.optim.optimizer.default_constructor')


def install() -> None:
    for name in (*CALLERS, 'mmengine.utils.dl_utils', 'mmengine.utils.dl_utils.misc'):
        vars(import_module(name))['mmcv_full_available'] = lambda: True
