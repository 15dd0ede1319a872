"""Finding things in nested config dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

Node = dict[str, Any]
ADDED_KEYS = ('steps', 'base_classes', 'format2')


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
    """A model with steps is left as it is: its steps say which part has which classes."""
    if not is_branched(model):
        for node in _class_counters(model):
            node['num_classes'] = count


def class_count(detector: Node) -> int:
    """0 if it states none."""
    return next((node['num_classes'] for node in _class_counters(detector)), 0)


def _class_counters(model: Node) -> list[Node]:
    """Every part with a `num_classes` but the RPN, whose count is always one."""
    for_proposals = {id(node['rpn_head']) for node in walk(model) if 'rpn_head' in node}
    return [node for node in walk(model) if 'num_classes' in node and id(node) not in for_proposals]


def is_branched(model: Node) -> bool:
    return type_name(model) == 'BranchedDetector'


def additions(model: Node) -> Node:
    """The keys of a model that are not its base's."""
    own = {key: model[key] for key in ADDED_KEYS if model.get(key)} if is_branched(model) else {}
    return {'steps': {}, **own}


def base_detector(model: Node) -> Node:
    """The model itself, or the one that its steps were added to."""
    if not is_branched(model):
        return model
    beside = {k: part for k, part in model.items() if k not in ('type', 'detector', *ADDED_KEYS)}
    return type(model)({**model['detector'], **beside})


def branched(detector: Node, added: Node) -> Node:
    """The base's parts stay where mmdet's tools expect them."""
    parts = dict(detector)
    return dict(type='BranchedDetector', detector=dict(type=parts.pop('type')), **parts, **added)


def encoders_of(added: Node) -> list[str]:
    """Those that a model's additions use, in the order of their weights."""
    old = [step['encoder'] for step in (added.get('format2') or {}).get('steps', ())]
    return list(dict.fromkeys(old + [step['look']['encoder'] for step in added['steps'].values()]))


def final_test_cfg(model: Node) -> Node:
    """The thresholds of the detections, as against those of the proposals."""
    test_cfg: Any = base_detector(model).get('test_cfg') or {}
    return test_cfg.get('rcnn', test_cfg)
