"""What a config inside a checkpoint may name. mmengine would import and call anything."""

from collections.abc import Iterator
from typing import Any

from mmcv.transforms import BaseTransform
from mmdet import registry
from mmengine.registry import Registry
from torch import nn

from ..core import InputError
from ..core.config_tree import Node, type_name, walk

# The parts of a detector, by the package that defines them.
PARTS = (
    *(f'mmdet.models.{each}.' for each in ('backbones', 'necks', 'layers', 'losses', 'detectors')),
    *(f'mmdet.models.{each}_heads.' for each in ('dense', 'roi', 'seg')),
    *(
        f'mmdet.models.task_modules.{each}.'
        for each in ('assigners', 'coders', 'prior_generators', 'samplers')
    ),
    'mmdet.models.data_preprocessors.',
    'mmcv.cnn.bricks.',
    'mmcv.ops.',
    'mmdet_incfew.branch.',
    'mmdet_incfew.models.',
    'mmengine.model.base_model.',
    'mmengine.utils.dl_utils.',
    'torch.nn.',
)
# mmdet looks these up in `mmcv.ops`, not in a registry.
MMCV_OPS = (
    *('nms', 'soft_nms', 'RoIAlign', 'SimpleRoIAlign'),
    *('DeformRoIPoolPack', 'ModulatedDeformRoIPoolPack'),
)
# FPG and Cascade RPN choose among their own layers by these.
WORDS = ('conv', 'interpolation_conv', 'last_conv', 'dilation', 'offset')
IMAGE_STEPS = (
    *('LoadImageFromFile', 'LoadImageAsLabelled', 'LoadImageFromNDArray', 'InferencerLoader'),
    *('Resize', 'FixScaleResize', 'FixShapeResize', 'ResizeShortestEdge'),
    *('CenterCrop', 'Pad', 'RandomCenterCropPad', 'Normalize', 'RandomFlip'),
    *('KeepStepImages', 'LoadEmptyAnnotations', 'PackDetInputs'),
)
# Only our steps read these.
FREE_TEXT = ('base_classes', 'classes', 'overlapping', 'version')
REGISTRIES = (registry.MODELS, registry.TASK_UTILS, registry.TRANSFORMS)
OPENMMLAB = ('mmdet.', 'mmcv.', 'mmengine.', 'mmdet_incfew.', 'torch.nn.')
# They say where other weights and the training images were, and can make a loader import code.
PLACES = ('pretrained', 'backend_args', 'file_client_args')


def make_safe(parts: list[Any], origin: str) -> None:
    """Drops what points elsewhere, and refuses what is no part of a detector or test pipeline."""
    for node in walk(parts):
        node.update({key: None for key in PLACES if key in node})
        if str(node.get('type')).startswith(OPENMMLAB):  # Configs that import classes store paths.
            node['type'] = type_name(node)
        for name in _refused(node):
            raise InputError(
                f'The config in {origin} names {name!r}, which is not a known part of a detector. '
                'If you trust it, give the config as a file, with --config.'
            )


def _refused(node: Node) -> Iterator[Any]:
    for key, value in node.items():
        if key == 'type':
            if value not in (*MMCV_OPS, *WORDS, *IMAGE_STEPS) and not _is_part(value):
                yield value
        elif key == '_scope_':
            if value not in (None, 'mmdet'):
                yield value
        elif key == 'teacher_config':  # A file that the detector would run.
            yield type_name(node)
        # `TimmEncoder` checks its own name.
        elif key not in FREE_TEXT and (key != 'encoder' or not isinstance(value, str)):
            yield from filter(_could_be_a_type, _strings(value))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)


def _could_be_a_type(text: str) -> bool:
    """Some classes look an argument up as a type, and a list of pairs can pass for a dict."""
    registered = any(_classes(text)) and not _is_part(text)
    importable = '.' in text and all(piece.isidentifier() for piece in text.split('.'))
    return importable or text in ('type', '_scope_', 'teacher_config', *PLACES) or registered


def _classes(name: Any) -> Iterator[Any]:
    for first in REGISTRIES if isinstance(name, str) else ():
        modules: Registry | None = first
        while modules is not None:
            modules.import_from_location()
            if name in modules.module_dict:
                yield modules.module_dict[name]
            modules = modules.parent


def _is_part(name: Any) -> bool:
    kinds = list(_classes(name))
    return bool(kinds) and all(k.__module__.startswith(PARTS) or _is_users(k) for k in kinds)


def _is_users(kind: Any) -> bool:
    """A layer or transform that the user's own program has registered."""
    fits = isinstance(kind, type) and issubclass(kind, nn.Module | BaseTransform)
    return fits and not kind.__module__.startswith(OPENMMLAB)
