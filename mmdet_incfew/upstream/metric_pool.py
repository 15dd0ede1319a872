"""mmdet's VOC AP (to 3.3.0) starts a pool of processes, even for one worker.

Unless they fork, each imports mmdet for longer than the work takes, and runs the user's script
again if that has no `__main__` guard. Threads do neither.
"""

from multiprocessing.pool import ThreadPool

from mmdet.evaluation.functional import mean_ap


def install() -> None:
    mean_ap.Pool = ThreadPool
