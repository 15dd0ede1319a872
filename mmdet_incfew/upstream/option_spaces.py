"""mmengine (to 0.10.7) deletes every space in a value of `--cfg-options`, even inside a name."""

import re
from typing import Any

from mmengine.config import DictAction

INNER_SPACES = re.compile(r'(?<=[^\s,\[(]) +(?=[^\s,\])])')
STAND_IN = '\0'  # No argument of a command can hold it.


def install() -> None:
    parse_iterable, parse_item = DictAction._parse_iterable, DictAction._parse_int_float_bool

    def hiding_spaces(text: str) -> Any:
        return parse_iterable(INNER_SPACES.sub(lambda run: STAND_IN * len(run[0]), text))

    DictAction._parse_iterable = staticmethod(hiding_spaces)
    DictAction._parse_int_float_bool = staticmethod(lambda t: parse_item(t.replace(STAND_IN, ' ')))
