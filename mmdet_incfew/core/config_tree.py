"""Finding things in nested config dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

Node = dict[str, Any]


def type_name(node: Mapping[str, Any]) -> str:
    """The bare name of a node's `type`, be it a class or a string with a scope."""
    kind = node.get('type') or ''
    return str(getattr(kind, '__name__', kind)).rpartition('.')[2]


def walk(tree: Any) -> Iterator[Node]:
    """Every dict in a tree of dicts and sequences, parents first."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for child in tree:
            yield from walk(child)


def nodes_of_type(tree: Any, name: str) -> list[Node]:
    return [node for node in walk(tree) if type_name(node) == name]


def source_datasets(dataset: Node) -> list[Node]:
    """The datasets that read files, from under any number of wrappers."""
    children = [dataset['dataset']] if 'dataset' in dataset else dataset.get('datasets')
    if not children:
        return [dataset]
    return [source for child in children for source in source_datasets(child)]


def set_class_count(model: Node, count: int) -> None:
    """A model with branches is left as it is: its steps say which part has which classes."""
    if not branch_steps(model):
        for node in _class_counters(model):
            node['num_classes'] = count


def class_count(detector: Node) -> int:
    """0 if it states none."""
    return next((node['num_classes'] for node in _class_counters(detector)), 0)


def _class_counters(model: Node) -> list[Node]:
    """Every part with a `num_classes` but the RPN, whose count is always one."""
    for_proposals = {id(node['rpn_head']) for node in walk(model) if 'rpn_head' in node}
    return [node for node in walk(model) if 'num_classes' in node and id(node) not in for_proposals]


def branch_steps(model: Node) -> list[Node]:
    return list(model['steps']) if type_name(model) == 'BranchedDetector' else []


def base_detector(model: Node) -> Node:
    """The model itself, or the one that its branches grew on."""
    if not branch_steps(model):
        return model
    beside = {key: part for key, part in model.items() if key not in ('type', 'detector', 'steps')}
    return type(model)({**model['detector'], **beside}) if beside else model['detector']


def nested_branches(model: Node) -> Node:
    """A model with branches as a checkpoint holds it, with the whole base under `detector`."""
    if not (steps := branch_steps(model)):
        return model
    return type(model)(type=model['type'], detector=base_detector(model), steps=steps)


def flat_branches(model: Node) -> Node:
    """The same as a config file holds it: the base's parts are where mmdet's tools expect them."""
    if not (steps := branch_steps(model)):
        return model
    parts = dict(base_detector(model))
    detector = dict(type=parts.pop('type'))
    return type(model)(type=model['type'], detector=detector, steps=steps, **parts)


def final_test_cfg(model: Node) -> Node:
    """The thresholds of the detections, as against those of the proposals."""
    test_cfg: Any = base_detector(model).get('test_cfg') or {}
    return test_cfg.get('rcnn', test_cfg)
