"""`info`: what a checkpoint holds."""

import json
import os
from collections import Counter
from typing import Any

from ..branch.encoder import OWN
from ..branch.names import format2_count, named
from ..checkpoint.detector_file import DetectorFile
from ..core.config_tree import Node, additions, base_detector, encoders_of, type_name
from .commands import Location

Info = dict[str, Any]


def info(checkpoint: Location, *, config: Location | None = None) -> Info:
    """The base, each step, and the bytes of each part. What a file does not record is None."""
    file = DetectorFile.open(checkpoint, config)
    added, detector, path = additions(file.model), base_detector(file.model), file.checkpoint.path
    outputs = list(added.get('base_classes') or file.classes)
    history = [list(step) for step in file.checkpoint.history] or [outputs]
    older = outputs[len(outputs) - format2_count(added) :]
    steps = []
    for number, step in enumerate((added.get('format2') or {}).get('steps', ()), 1):
        names, older = older[: step['classes']], older[step['classes'] :]
        steps.append(_step(f'format2.{number}', dict(step, kind='format2', classes=names)))
    steps += [_step(name, step) for name, step in added['steps'].items()]
    of_base = named(outputs[: len(outputs) - format2_count(added)])
    # The papers' recipes train classes into the base itself.
    trained_in = [names for names in history[1:] if all(name in of_base for name in names)]
    steps[:0] = [_step('base', dict(kind='retrained', classes=names)) for names in trained_in]
    parts: Counter[str] = Counter()
    encoders = [name for name in encoders_of(added) if name != OWN]
    for key, weight in file.checkpoint.weights.items():
        first, second, *_ = [*key.split('.'), ''] if any(added.values()) else ['base', '']
        part = (
            encoders[int(second)] if first == 'encoders' else second if first == 'steps' else first
        )
        parts[part] += getattr(weight, 'nbytes', 0)
    described = dict(
        checkpoint=path,
        format=file.checkpoint.format,
        classes=list(file.classes),
        base=dict(
            detector=type_name(detector),
            backbone=type_name(detector.get('backbone') or {}),
            classes=list(named(history[0]) & of_base),
        ),
        steps=steps,
        bytes=dict(file=os.path.getsize(path) if os.path.isfile(path) else None, parts=parts),
    )
    return json.loads(json.dumps(described, default=str))


def _step(name: str, node: Node) -> Info:
    origin = node.get('origin', {})
    return dict(
        name=name,
        kind=node['kind'],
        classes=list(named(node['classes'])),
        **{key: origin.get(key) for key in ('date', 'version', 'images', 'boxes')},
        settings={k: v for k, v in node.items() if k not in ('kind', 'classes', 'origin')},
    )
