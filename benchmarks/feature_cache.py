"""The small few-shot configs with and without the feature cache: speed, and TFA's AP."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from few_shot import FSOIC, TFA
from mim_runs import run_once
from mmengine.config import Config
from model_speed import Stopwatch

from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.engine import IncFewRunner
from mmdet_incfew.engine.resolve_schedule import choose_by_shots


def milliseconds(config: Path, options: dict[str, Any], skipped: int, timed: int) -> float:
    cfg = Config.fromfile(config)
    cfg.merge_from_dict({**options, 'train_cfg.max_iters': skipped + timed + 1})
    cfg.update(val_dataloader=None, val_cfg=None, val_evaluator=None, log_level='ERROR')
    with TemporaryDirectory() as cfg.work_dir:
        runner = IncFewRunner.from_cfg(cfg)
        runner.register_hook(stopwatch := Stopwatch())
        runner.train()
    return stopwatch.milliseconds(skipped)


def accuracy(options: dict[str, Any], work_dir: Path) -> list[tuple[str, str, str]]:
    """A sixteenth of TFA's schedule at sixteen times its rate: uncached, the whole is slow."""
    rate = choose_by_shots(Config.fromfile(TFA).optim_wrapper.optimizer.lr, options['task.shots'])
    short = {**options, 'train_cfg.max_iters': 250, 'optim_wrapper.optimizer.lr': 16 * rate}
    rows = []
    for title, views in (('Uncached', {'cached_views': 0}), ('Cached', {})):
        metrics = run_once(TFA, work_dir / title.lower(), {**short, **views})
        rows.append((title, percent(metrics['old_mAP']), percent(metrics['new_mAP'])))
    return rows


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
    scores = accuracy(options, Path('work_dirs/benchmarks/feature_cache'))
    print(format_table(('TFA, 250 iterations', 'Base AP50', 'Novel AP50'), scores))


if __name__ == '__main__':
    main()
