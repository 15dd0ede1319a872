"""A config's `task`: which classes a run learns."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..core import ClassList, InputError
from ..core.errors import check_choice
from ..datasets.protocols import protocol_steps

Names = Sequence[str] | str
LONGEST_TAG = 60


@dataclass(frozen=True)
class Task:
    """The keys of `task`. Explicit classes win over a protocol or split.

    Attributes:
        new_classes: The classes to learn. They follow those of `load_from`.
        classes: The model's whole list, in any order. Those that `load_from` lacks are new.
        protocol: Splits `all_classes` into steps, such as '10+10' or '15+1x5'.
        split: Which of `novel_splits`, from 1, holds the new classes; the others are the base.
        step: Which of those steps this is; 0 trains the base.
        all_classes: The benchmark's classes, in order.
        novel_splits: The benchmark's lists of novel classes.
        shots: Train on exactly this many boxes of each labelled class.
        seed: Seeds the draw of the shots.
        shot_list: Takes the shots from a saved `shots.json` or a folder of TFA's files.
        labels: 'new' keeps only the new classes' true boxes, 'all' those of the old ones too.
        base_work_dir: The base config's work dir, where step 1 looks if `load_from` is not set.
    """

    new_classes: Names | None = None
    classes: Names | None = None
    protocol: str | None = None
    split: int | None = None
    step: int = 1
    all_classes: Names = ()
    novel_splits: Sequence[Names] = ()
    shots: int | None = None
    seed: int = 0
    shot_list: str | None = None
    labels: str = 'new'
    base_work_dir: str | None = None

    @classmethod
    def from_config(cls, task: Mapping[str, Any]) -> Task:
        for key in task:
            check_choice('key of task', key, [field.name for field in fields(cls)])
        return cls(**task)

    def __post_init__(self) -> None:
        check_choice('task.labels', self.labels, ('new', 'all'))
        if not (self.new_classes or self.classes or self.steps):
            raise InputError('task needs new_classes, classes, a protocol or a split.')
        if self.shots is not None and (not isinstance(self.shots, int) or self.shots < 1):
            raise InputError(f'task.shots must be a positive whole number, not {self.shots!r}.')
        if self.shot_list and not self.shots:
            raise InputError('task.shot_list needs task.shots.')
        if self.steps and self.step not in range(len(self.steps)):
            raise InputError(
                f'task.step is {self.step!r}; the steps are 0 to {len(self.steps) - 1}.'
            )

    @property
    def steps(self) -> list[ClassList]:
        """The benchmark's steps. Empty if the classes are explicit."""
        if self.new_classes or self.classes:
            return []
        if self.protocol:
            return protocol_steps(self.protocol, ClassList(self.all_classes))
        if self.split is None:
            return []
        if self.split not in range(1, len(self.novel_splits) + 1):
            raise InputError(
                f'task.split is {self.split!r}; there are {len(self.novel_splits)} splits.'
            )
        novel = ClassList(self.novel_splits[self.split - 1])
        return [ClassList(self.all_classes) - novel, novel]

    @property
    def earlier_classes(self) -> ClassList:
        """What the benchmark expects the old model to know."""
        return ClassList(name for step in self.steps[: self.step] for name in step)

    def split_classes(self, known: ClassList) -> tuple[ClassList, ClassList]:
        """The model's classes and the new ones among them, after a model that knows `known`."""
        new = self.steps[self.step] if self.steps else ClassList(self.new_classes or ())
        classes = ClassList(self.classes) if self.classes else known + new
        for name in new:
            classes.index(name, 'task.classes')
        return classes, new or (classes - known) or classes

    def tag(self, step: int | None = None) -> str:
        """A folder name that keeps one config's runs apart."""
        step = self.step if step is None else step
        shots = f'_{self.shots}shot_seed{self.seed}' if self.shots and step else ''
        return self._classes_tag(step) + shots

    def _classes_tag(self, step: int) -> str:
        if self.steps and not self.protocol:
            return f'split{self.split}'
        if self.steps:
            return f'{self.protocol}_step{step}' if step else f'first{len(self.steps[0])}'
        names = ClassList(self.new_classes or self.classes or ()).names
        tag = '+'.join(re.sub(r'[^\w-]', '-', name) for name in names)
        if len(tag) <= LONGEST_TAG and tag == '+'.join(names):
            return tag
        return f'{tag[:LONGEST_TAG]}_{hashlib.sha256(repr(names).encode()).hexdigest()[:8]}'
