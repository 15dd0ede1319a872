"""mmengine (to 0.10.7) only logs weights that have no place in the model.

With its base's config, a grown model would then load nearly nothing, and detect noise.
"""

import re
from collections.abc import Mapping
from typing import Any

from mmengine.runner import checkpoint
from torch import nn

from ..core import InputError

GROWN = re.compile(r'(verifiers|steps)\.\w+\.templates\.means$')


def install() -> None:
    load_loosely = checkpoint.load_state_dict

    def load_state_dict(model: nn.Module, weights: Mapping[str, Any], *args: Any, **kw: Any) -> Any:
        if any(map(GROWN.search, weights)) and not any(map(GROWN.search, model.state_dict())):
            raise InputError(
                f'These weights are of a model with added classes, not of a plain '
                f"{type(model).__name__}. Give the config in the result's folder, or none."
            )
        return load_loosely(model, weights, *args, **kw)

    checkpoint.load_state_dict = load_state_dict
