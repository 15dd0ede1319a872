"""Reads the config text inside a checkpoint as data. mmengine would run it as Python."""

import ast
from typing import Any

from mmdet import registry
from mmengine.config import Config
from mmengine.registry import Registry

from ..core import InputError
from ..core.config_tree import type_name, walk

# mmdet looks these up in `mmcv.ops`, not in a registry.
MMCV_OPS = ('nms', 'soft_nms', 'RoIAlign', 'RoIPool')
REGISTRIES = (registry.MODELS, registry.TASK_UTILS, registry.TRANSFORMS)
OPENMMLAB = ('mmdet.', 'mmcv.', 'mmengine.', 'mmdet_incfew.')
NAMED_FLOATS = ('inf', 'nan')


def parse_config(text: str) -> Config:
    """Takes the assignments that hold only literals and `dict(...)`, and leaves out the rest."""
    values = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    values[name] = _literal(value)
                except ValueError:
                    continue
    return Config(values, format_python_code=False)


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id='dict'), args=args, keywords=keywords):
            return dict(*map(_literal, args), **{str(k.arg): _literal(k.value) for k in keywords})
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(elts=items):
            return list(map(_literal, items))
        case ast.Tuple(elts=items):
            return tuple(map(_literal, items))
        case ast.Name(id=name) if name in NAMED_FLOATS:
            return float(name)
        case None:
            raise ValueError('dict unpacking')
    return ast.literal_eval(node)


def check_registered_types(tree: Any, origin: str) -> None:
    """Refuses a `type` that no registry holds, since mmengine would import and call it."""
    for node in walk(tree):
        if 'type' not in node:
            continue
        name = str(node['type'])
        if name.startswith(OPENMMLAB):  # Configs that import their classes store whole paths.
            name = node['type'] = type_name(node)
        known = name in MMCV_OPS or any(_holds(each, name) for each in REGISTRIES)
        if not known or node.get('_scope_') not in (None, 'mmdet'):
            raise InputError(
                f'The config in {origin} uses {name!r}, which is not a registered mmdet module. '
                'Import the package that defines it, or give the config as a file.'
            )


def _holds(modules: Registry | None, name: str) -> bool:
    if modules is None:
        return False
    modules.import_from_location()
    return name in modules.module_dict or _holds(modules.parent, name)


def config_text(cfg: dict[str, Any]) -> str:
    """Python for a config. mmengine would take `{{...}}` in a name for a placeholder."""
    return Config(cfg).pretty_text.replace('{{', '{\\x7b')
