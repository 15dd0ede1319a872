from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class GrowthStep:
    """`labels` are the model's; `branch` is the position of the branch that proposes them."""

    labels: range
    branch: int | None
    encoder: str
    overrules: bool


def number_steps(steps: Sequence[Mapping[str, Any]], first_label: int) -> Iterator[GrowthStep]:
    branches, branch = 0, None
    for step in steps:
        if not step.get('trains', True):
            branch = None
        elif step['new_branch'] or branch is None:
            branch, branches = branches, branches + 1
        labels = range(first_label, first_label + step['classes'])
        yield GrowthStep(labels, branch, step['encoder'], step['overrules'])
        first_label = labels.stop
