"""Times a training iteration of the small few-shot configs with and without the feature cache."""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from few_shot import FSOIC, TFA
from mmengine.config import Config
from mmengine.hooks import Hook

from mmdet_incfew.core.tables import format_table
from mmdet_incfew.engine import IncFewRunner


class Stopwatch(Hook):
    """Whole iterations: data loading and every hook are included."""

    def __init__(self) -> None:
        self.starts: list[float] = []

    def before_train_iter(self, *args: Any, **kwargs: Any) -> None:
        self.starts.append(time.perf_counter())


def milliseconds(config: Path, options: dict[str, Any], skipped: int, timed: int) -> float:
    cfg = Config.fromfile(config)
    cfg.merge_from_dict({**options, 'train_cfg.max_iters': skipped + timed + 1})
    cfg.update(val_dataloader=None, val_cfg=None, val_evaluator=None, log_level='ERROR')
    with TemporaryDirectory() as cfg.work_dir:
        runner = IncFewRunner.from_cfg(cfg)
        runner.register_hook(stopwatch := Stopwatch())
        runner.train()
    return 1000 * (stopwatch.starts[-1] - stopwatch.starts[skipped]) / timed


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('base', help="the base detector's checkpoint or work dir")
    parser.add_argument('--data-root', default='data/voc-small')
    args = parser.parse_args()
    options = {'load_from': args.base, 'data_root': args.data_root, 'task.shots': 5}
    rows = []
    # The skipped iterations fill the cache.
    for title, config, skipped, timed in (('TFA', TFA, 500, 1000), ('FSOIC', FSOIC, 100, 20)):
        uncached = milliseconds(config, {**options, 'cached_views': 0}, 5, 20)
        cached = milliseconds(config, options, skipped, timed)
        rows.append((title, f'{uncached:.0f}', f'{cached:.1f}', f'{uncached / cached:.1f}'))
    print(format_table(('5 shots, batch 8', 'Uncached, ms', 'Cached, ms', 'Ratio'), rows))


if __name__ == '__main__':
    main()
