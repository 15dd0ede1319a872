"""Runs `incfew add` in a process that is killed, with no chance to tidy up, at a chosen call."""

import multiprocessing
import os
import signal
from itertools import count
from pkgutil import resolve_name
from unittest.mock import patch

import mmdet_incfew
from mmdet_incfew.inference import detection_cache
from mmdet_incfew.models import fast_inference

# Its server imports once, and has never started a thread or a GPU.
PROCESSES = multiprocessing.get_context('forkserver')
PROCESSES.set_forkserver_preload(['mmdet_incfew'])


def _add(folder, environment, target, calls, arguments, options):
    os.chdir(folder)
    os.environ.update(environment)
    fast_inference.has_bfloat16 = lambda _: False
    detection_cache.IMAGES_PER_WRITE = 8
    original, made = resolve_name(target), count(1)

    def call_and_die(*args, **kwargs):
        result = original(*args, **kwargs)
        if next(made) == calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    with patch(target, call_and_die):
        mmdet_incfew.add_classes(*arguments, **options)


def start_add(target, calls, *arguments, **options):
    """It dies once `target` has returned `calls` times; with 0, never."""
    state = os.getcwd(), dict(os.environ)
    process = PROCESSES.Process(target=_add, args=(*state, target, calls, arguments, options))
    process.start()
    return process
