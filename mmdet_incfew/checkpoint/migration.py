"""The one place where files with steps of versions 0.1 and 0.2 take today's form."""

from collections.abc import Mapping
from typing import Any

from ..core.config_tree import Node, is_branched

# A weight's first name then, and what replaces it.
MOVED = {
    'backbone': 'base.backbone',
    'branches': 'format2.branches',
    'verifiers': 'format2.verifiers',
}
# What 0.2.1 had in its code. These are part of every such model: never change them.
FORMAT2_NUMBERS: Node = dict(
    proposals=dict(most=300, weakest=1e-5, before_nms=600, nms_iou=0.6, after_nms=200),
    foreground_power=0.5,
    least_foreground=1e-5,
    unclaimed_power=0.7,
    least_unclaimed=0.02,
    dense_power=0.2,
    dense_scale=0.3,
    weakest_candidate=0.0005,
    worth_a_look=0.002,
    input_sides=(224, 518),
    most_own_cells=32,
    finer_map_weight=0.6,
    branch_shots=5,
    centring=0.7,
    ring_reach=1.4,
    ring_fade=0.9,
    typical_contrast=0.6,
    highest_likeness=1.2,
    finalists=300,
    least_logit=-6.0,
    refiner=dict(
        hidden=96,
        components=32,
        component_points=4,
        component_reach=1.3,
        likeness_points=8,
        likeness_reach=1.6,
        resemblance_scale=3,
        size_scale=0.3,
        smallest_side=0.005,
        shift_unit=0.2,
        shift_trust=0.7,
    ),
    scarce_shift=0.6,
    scarce_confidence=0.75,
    nms_iou=0.45,
    vote_iou=0.62,
    part_penalty=2.0,
    sure=0.5,
    same_object_iou=0.5,
    # The weights of the evidence, by the kind of encoder and by what proposed the box.
    own=dict(
        branch=dict(
            proposal=0.6, unclaimed=0.3, cosine=3, likeness=2.1, lead=1.8, fit=0.6, bias=0.2
        ),
        base=dict(proposal=0.6, imprint=8, centred=6, contrast=1.5, likeness=0.7, bias=-2),
    ),
    timm=dict(
        branch=dict(proposal=0.45, cosine=10, likeness=1.5, lead=2.5, fit=0.8, bias=1.6),
        base=dict(
            proposal=0.8, imprint=1, centred=8, margin=3, contrast=4, likeness=1, fit=0.15, bias=0.5
        ),
    ),
)


def migrated_model(model: Node) -> Node:
    """Old steps, which were a list, go under `format2` together with their numbers."""
    if not is_branched(model) or isinstance(model['steps'], Mapping):
        return model
    format2 = dict(steps=list(model['steps']), numbers=FORMAT2_NUMBERS)
    return type(model)({**model, 'steps': {}, 'format2': format2})


def migrated_weights(weights: Mapping[str, Any]) -> dict[str, Any]:
    if not any(key.startswith('verifiers.') for key in weights):
        return dict(weights)
    parts = ((*key.partition('.'), value) for key, value in weights.items())
    return {MOVED.get(first, first) + dot + rest: value for first, dot, rest, value in parts}
