"""Configs as Python text that stays data, in both directions."""

import ast
import keyword
import math
from collections.abc import Mapping
from types import FunctionType
from typing import Any

WIDTH, INDENT = 100, '    '
PLAIN_TYPES = (type(None), bool, int, float, str)
NAMED_FLOATS = ('inf', '-inf', 'nan')


def config_text(config: Mapping[Any, Any]) -> str:
    """Running the text gives the config back, whatever its keys and strings hold."""
    lines = []
    for key, value in config.items():
        target = key if _is_name(key) else f'globals()[{_text(key)}]'
        lines.append(f'{target} = {_text(value)}\n')
    return ''.join(lines)


def _is_name(key: object) -> bool:
    # Python would normalise a name that is not ASCII.
    plain = isinstance(key, str) and key.isascii() and key.isidentifier()
    return plain and not keyword.iskeyword(str(key)) and key != '__debug__'


def _text(value: Any, depth: int = 0) -> str:
    if isinstance(value, Mapping):
        if all(map(_is_name, value)):
            items = [f'{key}={_text(each, depth + 1)}' for key, each in value.items()]
            return _enclosed('dict(', items, ')', depth)
        items = [f'{_text(key)}: {_text(each, depth + 1)}' for key, each in value.items()]
        return _enclosed('{', items, '}', depth)
    if isinstance(value, list | tuple | set):
        items = [_text(each, depth + 1) for each in value]
        if isinstance(value, tuple):
            return f'({items[0]},)' if len(items) == 1 else _enclosed('(', items, ')', depth)
        listed = _enclosed('[', items, ']', depth)
        return listed if isinstance(value, list) else f'set({listed})'
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if value is None or isinstance(value, int | range):
        return str(value)
    if isinstance(value, type | FunctionType):
        return _text(f'{value.__module__}.{value.__qualname__}')
    if hasattr(value, 'tolist'):  # NumPy's numbers and arrays.
        return _text(value.tolist(), depth)
    return repr(str(value)).replace('{{', '{\\x7b')  # mmengine's placeholders start so.


def _enclosed(opening: str, items: list[str], closing: str, depth: int) -> str:
    line = f'{opening}{", ".join(items)}{closing}'
    if len(line) + len(INDENT) * (depth + 5) <= WIDTH and '\n' not in line:  # With room for a key.
        return line
    rows = ''.join(f'{INDENT * (depth + 1)}{item},\n' for item in items)
    return f'{opening}\n{rows}{INDENT * depth}{closing}'


def parse_config(text: str) -> dict[str, Any]:
    """Takes the assignments that hold only literals and `dict(...)`, and leaves out the rest."""
    values = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    values[name] = _literal(value)
                except ValueError, TypeError:
                    continue
    return values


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
        # mmengine writes these bare.
        case (
            ast.Name(id=name)
            | ast.Call(func=ast.Name(id='float'), args=[ast.Constant(value=str(name))])
        ) if name in NAMED_FLOATS:
            return float(name)
        case None:
            raise ValueError('dict unpacking')
    if not isinstance(value := ast.literal_eval(node), PLAIN_TYPES):
        raise ValueError('not a plain value')
    return value
