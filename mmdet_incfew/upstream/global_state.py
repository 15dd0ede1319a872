"""A Runner (mmengine to 0.10.7) changes settings of the whole process, and leaves them so."""

import multiprocessing
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import torch
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer


@contextmanager
def callers_state_kept() -> Iterator[None]:
    """The random generators, the default scope, the current logger and the like."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(torch.random.fork_rng(devices=range(torch.cuda.device_count())))
        undo.callback(multiprocessing.set_start_method, start_method, force=True)
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        for kind in (DefaultScope, MessageHub, MMLogger, Visualizer):
            undo.callback(setattr, kind, '_instance_dict', kind._instance_dict.copy())
        yield
