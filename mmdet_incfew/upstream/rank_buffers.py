"""Each rank keeps batch-norm statistics of its own, and mmengine (to 0.10.7) validates with them.

The checkpoint holds the first rank's, so its figures would differ from the logged ones.
"""

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner


class FirstRankBuffersHook(Hook):
    priority = 'LOW'  # After EMAHook has put in the weights to validate.

    def before_val_epoch(self, runner: Runner) -> None:
        for buffer in runner.model.buffers():
            dist.broadcast(buffer)
