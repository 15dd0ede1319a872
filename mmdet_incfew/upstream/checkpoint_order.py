"""mmengine (to 0.10.7) deletes the oldest checkpoint before it saves the next.

A full disk or a kill then loses it, and with `max_keep_ckpts=1` the only one.
"""

from collections import deque
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner


@HOOKS.register_module()
class SaveFirstCheckpointHook(CheckpointHook):
    max_keep_ckpts: int
    keep_ckpt_ids: deque[int]

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        if (most := self.max_keep_ckpts) <= 0:
            return super()._save_checkpoint_with_step(runner, step, meta)
        # Runs that start in one second share a message hub, and so this list.
        earlier = deque(each for each in self.keep_ckpt_ids if each < step)
        self.max_keep_ckpts, self.keep_ckpt_ids = most + 1, earlier
        super()._save_checkpoint_with_step(runner, step, meta)
        self.max_keep_ckpts = most
        while len(self.keep_ckpt_ids) > most:
            name = self.filename_tmpl.format(self.keep_ckpt_ids.popleft())
            path = self.file_backend.join_path(self.out_dir, name)
            if is_main_process() and self.file_backend.isfile(path):
                self.file_backend.remove(path)
