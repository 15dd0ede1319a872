"""What the VOC and COCO metrics share: collecting boxes, and grouping classes into old and new."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from torchvision.ops import box_iou

from ..core import ClassList, InputError
from ..core.detections import clipped
from ..core.tables import format_table, percent

# A figure for each class, or None where the class has no true box.
ByClass = list[float | None]
PROPOSAL_IOU = 0.5


@dataclass
class Boxes:
    """(N, 4) corners and (N,) labels."""

    corners: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, instances: dict[str, Any]) -> Boxes:
        boxes = getattr(instances['bboxes'], 'tensor', instances['bboxes'])
        return cls(boxes.float().cpu().numpy(), instances['labels'].cpu().numpy())


@dataclass
class ImageResult:
    true: Boxes
    ignored: Boxes
    found: Boxes
    scores: np.ndarray
    proposed: np.ndarray | None  # For each true box, whether a proposal covers it.


class OldNewMetric(BaseMetric):
    """Reports each figure for every class, and its mean over the old, the new and all classes.

    The keys are `mAP`, `old_mAP`, `new_mAP` and `AP/<class>`, and likewise for other figures.
    Where the detector shows its proposals, `proposal_recall` is the share of true boxes that one
    covers at IoU 0.5. A class with no true box is left out, never reported as 0.

    Args:
        old_classes: Every other class is new. `IncFewRunner` fills this in.
    """

    def __init__(self, old_classes: Sequence[str] | str = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.old_classes = ClassList(old_classes)

    @property
    def protocol(self) -> str:
        raise NotImplementedError

    def figures(self, results: list[ImageResult], num_classes: int) -> dict[str, ByClass]:
        raise NotImplementedError

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if 'bboxes' not in sample.get('gt_instances', {}):
                raise InputError('The test pipeline needs LoadAnnotations, after Resize.')
            found = sample['pred_instances']
            if 'ori_shape' in sample:  # As `detect` and the report have them.
                found = {**found, 'bboxes': clipped(found['bboxes'], sample['ori_shape'])}
            true, ignored = Boxes.of(sample['gt_instances']), Boxes.of(sample['ignored_instances'])
            scores = found['scores'].float().cpu().numpy()
            proposed = _proposed(true, sample.get('pred_proposals'))
            self.results.append(ImageResult(true, ignored, Boxes.of(found), scores, proposed))

    def compute_metrics(self, results: list[ImageResult]) -> dict[str, float]:
        classes = ClassList(self.dataset_meta['classes'])
        old = ClassList(classes[classes.index(name)] for name in self.old_classes)
        groups = {'old': old, 'new': classes - old, 'all': classes} if old else {'all': classes}
        figures = self.figures(results, len(classes))
        if results[0].proposed is not None:
            figures['proposal_recall'] = _proposal_recall(results, len(classes))
        means = {
            group: {
                figure: _mean([values[classes.index(name)] for name in members])
                for figure, values in figures.items()
            }
            for group, members in groups.items()
        }
        rows = [
            (name, ('old' if name in old else 'new') if old else '', *map(percent, values))
            for name, *values in zip(classes, *figures.values(), strict=True)
        ]
        rows += [('mean', group, *map(percent, mean.values())) for group, mean in means.items()]
        print_log(
            f'{self.protocol}:\n{format_table(("class", "group", *figures), rows)}', 'current'
        )

        metrics = {
            f'{group}_{figure}'.replace('AP', 'mAP').removeprefix('all_'): value
            for group in reversed(means)  # `save_best='auto'` takes the first key.
            for figure, value in means[group].items()
        }
        for figure, values in figures.items():
            metrics.update({f'{figure}/{name}': v for name, v in zip(classes, values, strict=True)})
        return {key: value for key, value in metrics.items() if value is not None}


def _proposed(true: Boxes, proposals: dict[str, Any] | None) -> np.ndarray | None:
    if proposals is None:
        return None
    overlaps = box_iou(torch.from_numpy(true.corners), proposals['bboxes'].float().cpu())
    return (overlaps >= PROPOSAL_IOU).any(dim=1).numpy()


def _proposal_recall(results: list[ImageResult], num_classes: int) -> ByClass:
    labels = np.concatenate([image.true.labels for image in results])
    proposed = np.concatenate([image.proposed for image in results if image.proposed is not None])
    return [_mean(proposed[labels == label].tolist()) for label in range(num_classes)]


def _mean(values: ByClass) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
