"""Holds a checkpoint against the model that it says it is."""

import copy
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.registry import DefaultScope
from torch import nn

from ..core import InputError
from ..core.config_tree import class_count, is_branched, walk
from .allowed_types import make_safe
from .migration import migrated_model
from .reading import ADDED_TENSORS, Checkpoint


def build_model(model: Any) -> nn.Module:
    # Building draws random weights, which must not shift a training run's random stream.
    with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope('mmdet'):
        return MODELS.build(copy.deepcopy(model))


def untrained(model: Any) -> Any:
    """A copy of a model's config, with no weights to fetch."""
    model = copy.deepcopy(migrated_model(model))
    for node in walk(model):
        if node.get('init_cfg'):
            node['init_cfg'] = None
    return model


def own_model(checkpoint: Checkpoint) -> Any:
    """The config of the model in the file, or None if it holds none that we may build."""
    model = untrained(checkpoint.config.get('model') or {})
    try:
        make_safe([model], checkpoint.path)
    except InputError:
        return None
    return model or None


def lost_tensors(checkpoint: Checkpoint) -> list[str]:
    """Those of the file's own model that it lacks."""
    keys = build_model(model).state_dict() if (model := own_model(checkpoint)) else ()
    optional = [part for since, part in ADDED_TENSORS.items() if since > checkpoint.format]
    optional.append('num_batches_tracked')
    return [k for k in keys if k not in checkpoint.weights and not any(o in k for o in optional)]


def misnamed_head(checkpoint: Checkpoint, model: Any) -> int | None:
    """The class count of `model`, if the weights have that many and the file names another number.

    mmdet stores COCO's names if a data set's config states none.
    """
    count = None if not model or is_branched(model) else class_count(model)
    if not count or len(checkpoint.classes) in (0, count):
        return None
    stored, fresh = checkpoint.weights, build_model(model).state_dict()
    shared = stored.keys() & fresh.keys()
    return count if shared and all(stored[k].shape == fresh[k].shape for k in shared) else None


def wrong_names(checkpoint: Checkpoint, count: int) -> InputError:
    return InputError(
        f'{checkpoint.path} has {len(checkpoint.classes)} class names for a head of {count} '
        f'classes. Give `incfew` a --config whose test set has those {count} in metainfo.classes.'
    )
