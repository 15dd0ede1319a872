"""A process that is not forked starts without our mends, and mmdet does not import there.

Each new process inherits its parent's settings, and unpickles them before its work. One of them
imports us. That covers loader workers, pools and ranks, whichever script started them.
"""

from multiprocessing import current_process


class _ImportsUs:
    """Unpickling one imports the package that defines it."""


def install() -> None:
    vars(current_process())['_config'][__name__] = _ImportsUs()
