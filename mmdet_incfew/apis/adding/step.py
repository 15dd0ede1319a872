"""One step's inputs, and the config that every recipe starts from."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device

from ...checkpoint.detector_file import DetectorFile, input_scale
from ...checkpoint.growth import layouts_by_key
from ...checkpoint.own_model import build_model
from ...core import ClassList
from ...core.config_tree import Node, base_detector, nodes_of_type, set_class_count, type_name
from ...core.shots import too_few_boxes
from ...datasets.records import labels_of
from ...inference.cache_keys import content_key
from ..survey import DataSet

FEW_SHOTS = 30  # The most boxes a class that the few-shot benchmarks use.
FEWEST_OLD_IMAGES = 200
SAVES = 10
SMALLEST_SCALE = 0.75
GPU_LOADING = dict(num_workers=4, persistent_workers=True, pin_memory=True)


@dataclass
class Plan:
    """What a recipe makes of a step, and why."""

    recipe: str
    config: Config
    reasons: list[str]


@dataclass
class Step:
    """`more` are classes of earlier steps that get more shots, and `again` those to improve.

    `only` are the result's classes, if not the base's and then the new ones.
    """

    base: DetectorFile
    new: ClassList
    data: DataSet
    val: DataSet | None
    old_data: DataSet | None
    shots: int | None
    seed: int
    more: ClassList = field(default_factory=ClassList)
    again: ClassList = field(default_factory=ClassList)
    unlabelled: DataSet | None = None
    only: ClassList | None = None

    def __post_init__(self) -> None:
        for data in self.sets.values():
            data.keep(self.classes)
        if self.shots:
            counts = self.data.counts
            too_few_boxes({name: counts[name] for name in self.taught}, self.shots)

    @property
    def sets(self) -> dict[str, DataSet]:
        given = {'data': self.data, 'validation': self.val, 'old data': self.old_data}
        given['unlabelled'] = self.unlabelled
        return {role: data for role, data in given.items() if data}

    def digests(self) -> dict[str, str]:
        """Of all that a resumed run must find unchanged."""
        base = self.base
        settings = [base.classes, base.model, base.test_pipeline]
        return {
            'base checkpoint': content_key(settings, base.checkpoint.weights),
            **{role: data.digest() for role, data in self.sets.items()},
        }

    @property
    def taught(self) -> ClassList:
        return self.more + self.again + self.new

    @property
    def classes(self) -> ClassList:
        return self.only or self.base.classes + self.new

    @property
    def boxes_per_class(self) -> int:
        """Of the new class that has most."""
        counts = self.data.counts
        return self.shots or max(counts[name] for name in self.taught)

    @property
    def few_shot(self) -> bool:
        return self.boxes_per_class <= FEW_SHOTS

    @property
    def new_images(self) -> int:
        """Those that hold a class to train. With shots, an upper bound."""
        trained = set((self.again + self.new).positions_in(self.classes))
        images = sum(not trained.isdisjoint(labels_of(record)) for record in self.data.records)
        return min(images, self.shots * len(self.new)) if self.shots else images

    @property
    def old_images(self) -> int:
        available = len(self.old_data.records) if self.old_data else 0
        return min(available, max(self.new_images, FEWEST_OLD_IMAGES))

    @property
    def input_size(self) -> int:
        """The long side of a test image, or 0 if the model takes images as they are."""
        return max(input_scale(self.base.test_pipeline))

    @cached_property
    def network(self) -> Any:
        """The base's architecture, untrained and without steps."""
        return build_model(base_detector(self.base.model))

    @property
    def predictors(self) -> list[str]:
        """The layers that hold a row for each class."""
        keys = layouts_by_key(self.network, dict(self.network.named_parameters()))
        return sorted({key.rpartition('.')[0] for key in keys})

    def reader(self, data: DataSet, pipeline: list[Node], **kwargs: Any) -> Node:
        return dict(
            type='AnnotationDataset',
            ann_file=list(map(str, data.photo_paths)) or str(data.path.absolute()),
            metainfo=dict(classes=self.classes.names),
            pipeline=pipeline,
            **({'without': data.without} if data.without else {}),
            **({'keep_unlabelled': True} if data.keeps_unlabelled else {}),
            **({'bare': True} if data.photo_paths else {}),
            **kwargs,
        )

    def train_pipeline(self) -> list[Node]:
        """The test pipeline, with flips and smaller sizes."""
        load, *steps, _ = copy.deepcopy(self.base.test_pipeline)
        for step in nodes_of_type(steps, 'Resize'):
            if step.get('scale'):
                sides = input_scale([step])
                sizes = [tuple(round(side * k) for side in sides) for k in (SMALLEST_SCALE, 1)]
                step.update(type='RandomResize', scale=sizes)
        padding = next((i for i, step in enumerate(steps) if type_name(step) == 'Pad'), len(steps))
        steps.insert(padding, dict(type='RandomFlip', prob=0.5))
        return [
            load,
            dict(type='LoadAnnotations', with_bbox=True),
            *steps,
            dict(type='PackDetInputs'),
        ]

    def new_boxes(self, pipeline: list[Node]) -> Node:
        dataset = self.reader(self.data, pipeline)
        return self.draw(dataset, self.taught, self.shots) if self.shots else dataset

    def draw(self, dataset: Node, classes: ClassList, shots: int) -> Node:
        return dict(
            type='KShotDataset', shots=shots, seed=self.seed, keep=list(classes), dataset=dataset
        )

    def with_old_images(self, pipeline: list[Node]) -> Node:
        if not self.old_data:
            return self.new_boxes(pipeline)
        old = self.reader(self.old_data, copy.deepcopy(pipeline), max_images=self.old_images)
        return dict(type='ConcatDataset', datasets=[self.new_boxes(pipeline), old])

    def config(self, dataset: Node, batch_size: int, by_epoch: bool) -> Config:
        """Everything but the schedule, the optimizer and the hooks."""
        model = copy.deepcopy(self.base.model)
        set_class_count(model, len(self.classes))
        *loading, pack = copy.deepcopy(self.base.test_pipeline)
        test_pipeline = [*loading, dict(type='LoadAnnotations', with_bbox=True), pack]
        test_set = self.reader(self.val or self.data, test_pipeline, test_mode=True)
        return Config(
            dict(
                custom_imports=dict(imports=['mmdet_incfew']),
                runner_type='IncFewRunner',
                default_scope='mmdet',
                randomness=dict(seed=self.seed),
                model=model,
                base_schedule=self.base.schedule,
                train_dataloader=dict(
                    batch_size=batch_size,
                    **(GPU_LOADING if get_device() == 'cuda' else {}),
                    sampler=dict(
                        type='DefaultSampler' if by_epoch else 'InfiniteSampler', shuffle=True
                    ),
                    batch_sampler=dict(type='AspectRatioBatchSampler'),
                    dataset=dataset,
                ),
                test_dataloader=dict(
                    batch_size=1,
                    sampler=dict(type='DefaultSampler', shuffle=False),
                    dataset=test_set,
                ),
                test_cfg=dict(type='TestLoop'),
                test_evaluator=dict(type='OldNewVOCMetric'),
                default_hooks=dict(
                    checkpoint=dict(type='CheckpointHook', by_epoch=by_epoch, max_keep_ckpts=2),
                    logger=dict(type='LoggerHook', interval=10),
                    visualization=dict(type='DetVisualizationHook'),
                ),
                log_processor=dict(by_epoch=by_epoch),
                visualizer=dict(
                    type='DetLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')]
                ),
            )
        )
