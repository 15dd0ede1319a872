"""The part of `resolve` that fits a schedule to the number of shots and the real batch size."""

from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size
from mmengine.logging import print_log

from ..core import InputError
from ..core.config_tree import Node, nodes_of_type

Counts = list[tuple[Node, tuple[str, ...]]]
SCHEDULER_COUNTS = ('begin', 'end', 'milestones', 'T_max', 'step_size')


def choose_by_shots(tree: Any, shots: int | None) -> Any:
    """Replaces each `dict(by_shots={K: value})` by the value of the largest K up to `shots`."""
    if isinstance(tree, dict) and 'by_shots' in tree:
        if not shots:
            raise InputError('This config depends on the number of shots: set task.shots.')
        table = tree['by_shots']
        return table[max((count for count in table if count <= shots), default=min(table))]
    if isinstance(tree, dict | Config):
        for key, value in list(tree.items()):
            tree[key] = choose_by_shots(value, shots)
    elif isinstance(tree, list):
        tree[:] = [choose_by_shots(value, shots) for value in tree]
    return tree


def scale_to_batch(cfg: Config) -> None:
    """With `schedule_batch_size`, another batch sees as many images, at a rate in proportion.

    mmengine's `auto_scale_lr` changes only the rate, so that a smaller batch sees less data.
    """
    stated = cfg.get('schedule_batch_size')
    if not stated or not cfg.get('train_dataloader'):
        return
    batch = cfg.train_dataloader.batch_size * get_world_size()
    accumulated = cfg.optim_wrapper.get('accumulative_counts', 1)
    rate_factor = batch * accumulated / (stated * cfg.get('schedule_accumulation', 1))
    # Scaled once, however often this config is resolved and whatever `--auto-scale-lr` says.
    cfg.schedule_batch_size, cfg.schedule_accumulation = batch, accumulated
    cfg.auto_scale_lr = dict(enable=False, base_batch_size=batch)
    if batch == stated and rate_factor == 1:
        return
    cfg.optim_wrapper.optimizer.lr *= rate_factor
    _scale_counts(_counts(cfg, by_epoch=False), stated / batch)
    print_log(
        f'The schedule is for a batch of {stated}, and this run has {batch}: iterations are '
        f'multiplied by {stated / batch:g}, and the rate is {cfg.optim_wrapper.optimizer.lr:g}.',
        'current',
    )


def scale_length(cfg: Config, factor: float) -> None:
    """Stretches the whole schedule, be it counted in epochs or in iterations."""
    _scale_counts([*_counts(cfg, by_epoch=False), *_counts(cfg, by_epoch=True)], factor)


def _counts(cfg: Config, by_epoch: bool) -> Counts:
    """Each part of the config that counts in this unit, with its keys that do."""
    schedulers = cfg.get('param_scheduler') or []
    schedulers = [schedulers] if isinstance(schedulers, dict) else schedulers
    saver = (cfg.get('default_hooks') or {}).get('checkpoint') or {}
    stated: Counts = [*((each, SCHEDULER_COUNTS) for each in schedulers), (saver, ('interval',))]
    counts = [(node, keys) for node, keys in stated if node.get('by_epoch', True) == by_epoch]
    if ('max_iters' not in cfg.train_cfg) == by_epoch:
        counts.append((cfg.train_cfg, ('max_epochs', 'max_iters', 'val_interval')))
    for hook in nodes_of_type(cfg.get('custom_hooks'), 'FreezeScheduleHook'):
        if hook.get('by_epoch', True) == by_epoch:
            counts += [(stage, ('begin',)) for stage in hook['stages']]
    return counts


def _scale_counts(counts: Counts, factor: float) -> None:
    for node, keys in counts:
        for key in keys:
            if node.get(key) is not None:
                node[key] = _scaled(node[key], factor)


def _scaled(count: Any, factor: float) -> Any:
    if isinstance(count, list | tuple):
        return [_scaled(each, factor) for each in count]
    return max(round(count * factor), 1) if count > 0 else count
