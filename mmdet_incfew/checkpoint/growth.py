"""Carries a checkpoint's weights into a model with other classes, by class name."""

from collections import OrderedDict
from collections.abc import Iterable

from mmdet.models.layers import NormedLinear
from torch import Tensor, nn

from ..core import ClassList, InputError
from .class_layouts import HEADS, ClassLayout, class_layouts, heads_that_cannot_grow
from .own_model import lost_tensors
from .reading import Checkpoint


def fit_weights(
    checkpoint: Checkpoint, model: nn.Module, classes: ClassList
) -> OrderedDict[str, Tensor]:
    """A complete state dict for `model`, whose outputs are `classes`.

    Rows of classes that the checkpoint knows are moved to their new places. The model's own values
    fill the rows of new classes, and modules with a true `starts_neutral` (those that change no
    output until trained) that the checkpoint's own model did not have. A model that adds classes
    in another way has an `inherit` method. Any other difference raises an `InputError`.
    """
    fresh = model.state_dict()
    stored = {key: value for key, value in checkpoint.weights.items() if _is_weight(key)}
    if inherit := getattr(model, 'inherit', None):
        stored = inherit(checkpoint, stored, fresh)
    elif checkpoint.classes and checkpoint.classes != classes:
        if (stuck := heads_that_cannot_grow(model)) or not layouts_by_key(model, fresh):
            raise InputError(
                f'The classes differ from those of {checkpoint.path}, and its '
                f'{" or ".join(stuck) or type(model).__name__} cannot grow. These heads can: '
                f'{", ".join(HEADS)}.'
            )
        sources = classes.positions_in(checkpoint.classes)
        stored = _grow_rows(stored, model, sources, len(checkpoint.classes))
    neutral: dict[str, Tensor] = {}
    for name, module in model.named_modules():
        own_keys = module.state_dict(prefix=f'{name}.') if _starts_neutral(module) else {}
        neutral |= {key: fresh[key] for key in own_keys if key not in stored}
        if isinstance(module, NormedLinear) and module.bias is None:
            # A linear classifier becomes a cosine one: its rows keep their directions.
            stored.pop(f'{name}.bias', None)
    if neutral and (lost := lost_tensors(checkpoint)):
        raise InputError(
            f'{checkpoint.path} is not whole: {len(lost)} tensors of its own model are missing '
            f'(first: {lost[0]}).'
        )
    stored |= neutral
    _check_fit(checkpoint.path, stored, fresh)
    fitted = OrderedDict((key, stored.get(key, value)) for key, value in fresh.items())
    fitted._metadata = fresh._metadata  # type: ignore[attr-defined]
    return fitted


def _grow_rows(
    stored: dict[str, Tensor], model: nn.Module, sources: list[int | None], num_old: int
) -> dict[str, Tensor]:
    """`stored`, with rows for `model`'s classes. `sources` has each one's old label, or None."""
    fresh = model.state_dict()
    layouts = layouts_by_key(model, fresh.keys() & stored.keys())
    grown = {
        key: _grow(stored[key], fresh[key], each, sources, num_old) for key, each in layouts.items()
    }
    return {**stored, **grown}


def _starts_neutral(module: nn.Module) -> bool:
    return bool(getattr(module, 'starts_neutral', False))


def _is_weight(key: str) -> bool:
    """Files from older mmdet releases also hold the image normalisation and averaged copies."""
    return not key.startswith(('data_preprocessor.', 'ema_'))


def layouts_by_key(model: nn.Module, keys: Iterable[str]) -> dict[str, ClassLayout]:
    return {
        key: layout
        for name, module in model.named_modules()
        for attribute, layout in class_layouts(module).items()
        for key in keys
        if f'{key}.'.startswith(f'{name}.{attribute}.')
    }


def _grow(
    old: Tensor, fresh: Tensor, layout: ClassLayout, sources: list[int | None], num_old: int
) -> Tensor:
    anchors = len(fresh) // layout.block_size(len(sources))
    if layout == ClassLayout() and anchors == 1 and len(old) == num_old + 1:
        old = old[:-1]  # A softmax classifier becomes a sigmoid one, which has no background row.
    if old.shape != (anchors * layout.block_size(num_old), *fresh.shape[1:]):
        return old  # Reported with the other misfits.
    rows = layout.source_rows(sources, num_old, anchors)
    grown = fresh.detach().cpu().clone()
    if layout.from_mean:
        by_class = old.cpu().to(grown.dtype).unflatten(0, (num_old, layout.width))
        grown.unflatten(0, (-1, layout.width)).copy_(by_class.mean(dim=0))
    grown[rows >= 0] = old.cpu()[rows[rows >= 0]].to(grown.dtype)
    return grown


def _check_fit(path: str, stored: dict[str, Tensor], fresh: dict[str, Tensor]) -> None:
    faults = {
        'differ in shape': [
            f'{key}, {tuple(stored[key].shape)} in the file and {tuple(value.shape)} in the model'
            for key, value in fresh.items()
            if key in stored and stored[key].shape != value.shape
        ],
        'are missing from the file': [
            key for key in fresh if key not in stored and not key.endswith('num_batches_tracked')
        ],
        'have no place in the model': [key for key in stored if key not in fresh],
    }
    found = [
        f'{len(keys)} tensors {how} (first: {keys[0]})' for how, keys in faults.items() if keys
    ]
    if found:
        raise InputError(f"{path} does not fit the config's model: {'; '.join(found)}.")
