import copy
import sys
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from uuid import uuid4

from mmdet.datasets import BaseDetDataset
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn

from ..checkpoint import fit_weights, read_checkpoint
from ..core.config_text import config_text
from ..core.files import drop_partials, replacing, write_text
from ..core.owned_folder import locked
from ..datasets.image_checks import check_images, check_pixels, shared_images
from ..datasets.readers.annotations import Record
from ..datasets.records import records_of
from ..models.layers.roi_align import gather_rois
from ..upstream.cpu_distributed import join_ranks
from ..upstream.rank_buffers import FirstRankBuffersHook
from .hooks import ClassGrowthHook, FreezeScheduleHook
from .hooks.detector import detector_of
from .hooks.finite import FiniteHook
from .hooks.speed import FastTestHook
from .resolve import is_finished, resolve

EXIT_IF_FINISHED = 'exit_if_finished'  # A config key, for the training script alone.


# In the root registry, the only one that mmdet's train script searches.
@RUNNERS.register_module()
class IncFewRunner(Runner):
    """mmengine's Runner and loops, on a resolved config, with its checks before the long work."""

    @classmethod
    def from_cfg(cls, cfg: Config | dict[str, Any]) -> IncFewRunner:
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        join_ranks(cfg)  # The schedule depends on how many there are.
        exits = cfg.pop(EXIT_IF_FINISHED, False)
        cfg = resolve(cfg)
        if exits and is_finished(cfg):  # Before the Runner opens a new log.
            print(f'The run in {cfg.work_dir} is already finished.')
            sys.exit()
        return super().from_cfg(cfg)

    def train(self) -> nn.Module:
        with locked(Path(self.work_dir)) if self.rank == 0 else nullcontext():
            self._prepare_training()
            return super().train()

    def _prepare_training(self) -> None:
        # Cheapest first: building the training data may run the old model on every image.
        for hook in self.hooks:
            if isinstance(hook, FreezeScheduleHook):
                hook.check(detector_of(self))
            if isinstance(hook, ClassGrowthHook) and self._load_from:
                fit_weights(read_checkpoint(self._load_from), detector_of(self), hook.classes)
        held_out = list(_records(self.val_dataloader.dataset)) if self._val_loop is not None else []
        check_pixels(held_out)
        if self._train_loop is not None:
            check_pixels(_records(self.train_dataloader.dataset))
        if held_out and self._train_loop is not None:
            _, seen = shared_images(_records(self.train_dataloader.dataset), held_out)
            if seen:
                self.logger.warning(
                    f'{len(seen)} of {len(held_out)} validation images are training images too, '
                    'so AP will be too high.'
                )
        drop_partials(Path(self.work_dir))
        self._save_config()
        self.register_hook(FiniteHook())
        self.register_hook(FirstRankBuffersHook())
        if get_device() == 'cpu':
            gather_rois(self.model)

    @master_only
    def _save_config(self) -> None:
        name = Path(self.cfg.filename).stem if self.cfg.filename else self.timestamp
        target = Path(self.work_dir, f'{name}.py')
        if not self.cfg.filename or target.resolve() != Path(self.cfg.filename).resolve():
            # The user's own file stays as it is.
            write_text(target, config_text(self.cfg.to_dict()))

    def test(self) -> dict[str, float]:
        if self._test_loop is not None:
            check_images(_records(self.test_dataloader.dataset))
        if self.cfg.get('fast_test', True) and not any(
            isinstance(hook, FastTestHook) for hook in self.hooks
        ):
            self.register_hook(FastTestHook())
        return super().test()

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """mmengine shares visualizers by name, so a second run would log to the first's folder."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, 'name': uuid4().hex}
        return super().build_visualizer(visualizer)

    def dump_config(self) -> None:
        """Left to `train`, so that neither bad input nor a test overwrites a run's config."""

    def load_or_resume(self) -> None:
        if isinstance(self._resume, str):
            self._load_from = self._resume
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        with redirect_stdout(StringIO()):  # mmengine prints the path, and then logs it too.
            checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        checkpoint.get('meta', {}).pop('config', None)  # `resume` would run it as Python.
        return checkpoint

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """An interrupted save leaves the earlier file of that name whole."""
        if '://' in str(out_dir):
            return super().save_checkpoint(out_dir, filename, *args, **kwargs)
        with replacing(Path(out_dir, filename)) as partial:
            super().save_checkpoint(str(partial.parent), partial.name, *args, **kwargs)


def _records(dataset: Any) -> Iterator[Record]:
    """Those of the images that are read from files, from under any wrappers."""
    if isinstance(dataset, BaseDetDataset):
        if not dataset.backend_args:
            yield from (record for record in records_of(dataset) if record.get('img_path'))
    elif hasattr(dataset, 'dataset'):
        yield from _records(dataset.dataset)
    else:
        for part in getattr(dataset, 'datasets', ()):
            yield from _records(part)
