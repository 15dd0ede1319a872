"""One step's inputs, and the config that every recipe starts from."""

import copy
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from torch import nn

from ...checkpoint import fit_weights
from ...checkpoint.class_layouts import class_layouts, stock_name
from ...checkpoint.detector_file import DetectorFile
from ...checkpoint.growth import layouts_by_key
from ...checkpoint.own_model import build_model
from ...core import ClassList, InputError
from ...core.config_tree import Node, base_detector, nodes_of_type, set_class_count, type_name
from ...core.shots import too_few_boxes
from ...datasets.records import labels_of
from ...inference.cache_keys import content_key
from .survey import DataSet

FEW_SHOTS = 30  # The most boxes a class that the few-shot benchmarks use.
FEWEST_OLD_IMAGES = 200
SAVES = 10
GPU_LOADING = dict(num_workers=4, persistent_workers=True, pin_memory=True)


@dataclass
class Plan:
    """What a recipe makes of a step, and why."""

    recipe: str
    config: Config
    reasons: list[str]


@dataclass
class Step:
    """`more` are classes of earlier steps that get more shots."""

    base: DetectorFile
    new: ClassList
    data: DataSet
    val: DataSet | None
    old_data: DataSet | None
    shots: int | None
    seed: int
    more: ClassList

    def __post_init__(self) -> None:
        for data in self.sets.values():
            data.keep(self.classes)
        if self.shots:
            counts = self.data.counts
            too_few_boxes({name: counts[name] for name in self.taught}, self.shots)

    @property
    def sets(self) -> dict[str, DataSet]:
        given = {'data': self.data, 'validation': self.val, 'old data': self.old_data}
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
        return self.more + self.new

    @property
    def classes(self) -> ClassList:
        return self.base.classes + self.new

    @property
    def boxes_per_class(self) -> int:
        """Of the new class that has most."""
        counts = self.data.counts
        return self.shots or max(counts[name] for name in self.taught)

    @property
    def total_boxes(self) -> int:
        counts = self.data.counts
        return sum(self.shots or counts[name] for name in self.new)

    @property
    def few_shot(self) -> bool:
        return self.boxes_per_class <= FEW_SHOTS

    @property
    def new_images(self) -> int:
        """Those that hold a new class. With shots, an upper bound."""
        first_new = len(self.base.classes)
        images = sum(max(labels_of(record), default=0) >= first_new for record in self.data.records)
        return min(images, self.shots * len(self.new)) if self.shots else images

    @property
    def old_images(self) -> int:
        available = len(self.old_data.records) if self.old_data else 0
        return min(available, max(self.new_images, FEWEST_OLD_IMAGES))

    @property
    def input_size(self) -> int:
        """The long side of a test image, or 0 if the model takes images as they are."""
        resizes = nodes_of_type(self.base.test_pipeline, 'Resize')
        scale = resizes[0].get('scale') or 0 if resizes else 0
        return scale if isinstance(scale, int) else max(scale)

    @cached_property
    def network(self) -> nn.Module:
        """The base's architecture, untrained and without branches."""
        return build_model(base_detector(self.base.model))

    @property
    def predictors(self) -> list[str]:
        """The layers that hold a row for each class."""
        keys = layouts_by_key(self.network, dict(self.network.named_parameters()))
        return sorted({key.rpartition('.')[0] for key in keys})

    def reader(self, data: DataSet, pipeline: list[Node], **kwargs: Any) -> Node:
        return dict(
            type='AnnotationDataset',
            ann_file=str(data.path.absolute()),
            metainfo=dict(classes=self.classes.names),
            pipeline=pipeline,
            **({'without': data.without} if data.without else {}),
            **({'keep_unlabelled': True} if data.keeps_unlabelled else {}),
            **kwargs,
        )

    def train_pipeline(self, smallest: float = 0.75, largest: float = 1.0) -> list[Node]:
        """The test pipeline, with flips and these multiples of its size, cropped to that size."""
        load, *steps, _ = copy.deepcopy(self.base.test_pipeline)
        for step in nodes_of_type(steps, 'Resize'):
            if scale := step.get('scale'):
                sides = (scale, scale) if isinstance(scale, int) else scale
                sizes = [tuple(round(side * k) for side in sides) for k in (smallest, largest)]
                step.update(type='RandomResize', scale=sizes)
                if largest > 1:
                    crop = dict(crop_size=(max(sides),) * 2, allow_negative_crop=True)
                    steps.insert(steps.index(step) + 1, dict(type='RandomCrop', **crop))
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
        *loading, pack = self.base.test_pipeline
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


def check_family(base: DetectorFile) -> None:
    """Refuses a detector that cannot learn a class from boxes, or that its weights do not fit."""
    detector = build_model(base.model)
    root = getattr(detector, 'base', detector)
    owner = getattr(root, 'roi_head', root)
    head = getattr(owner, 'bbox_head', None)
    needs_masks = getattr(owner, 'with_mask', False) or hasattr(head, 'loss_mask')
    # TridentNet and Grid R-CNN get their boxes in ways of their own.
    is_plain = stock_name(root) != 'TridentFasterRCNN' and getattr(head, 'with_reg', True)
    if needs_masks or head is None or not class_layouts(head) or not is_plain:
        raise InputError(
            f'{base.checkpoint.path} is a {type_name(base.model)} with a {type(head).__name__}. '
            'Classes can be added to YOLOv3, Faster R-CNN, RetinaNet, FCOS, ATSS and RTMDet box '
            'detectors.'
        )
    if stock_name(head) == 'PAAHead' and not find_spec('sklearn'):
        raise InputError("mmdet's PAAHead needs scikit-learn to train: pip install scikit-learn")
    fit_weights(base.checkpoint, detector, base.classes)
