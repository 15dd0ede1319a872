"""Turns labelled images into what a verifier learns from."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from mmcv.transforms import Compose
from mmengine.dataset import pseudo_collate
from rich.progress import track
from torch.nn import functional

from ..core.evidence import PLENTY_OF_BOXES
from ..core.verifier import Example
from ..models.detectors.base_proposals import detect_and_propose, roi_features
from ..models.detectors.branched_detector import BranchedDetector
from ..models.detectors.growth_steps import GrowthStep
from ..models.detectors.image_view import ImageView
from .predictor import image_record

Record = Mapping[str, Any]
FEWEST_IMAGES = 10  # Of each class.
MAP_BYTES = 2e9  # Past this, fewer images of each class are used.
RIVALS, WEAKEST_RIVAL = 8, 0.02  # The base's own boxes in an image, as counter-examples.
PROPOSED_RIVALS = 30  # Its proposals too, where it will propose for the step.


def count_boxes(records: Iterable[Record]) -> Counter[int]:
    """Plain boxes by label. An image that a repeated dataset lists again counts once."""
    distinct = {record['img_path']: record for record in records}.values()
    return Counter(label for record in distinct for label in _plain_labels(record))


def collect_examples(
    model: BranchedDetector,
    step: GrowthStep,
    counts: Mapping[int, int],
    pipeline: Compose,
    records: Sequence[Record],
    most: int,
) -> list[Example]:
    """Examples from up to `most` images of each class in `counts`: labels and their boxes."""
    few = step.branch is None or min(counts.values()) < PLENTY_OF_BOXES

    def example(record: Record) -> Example:
        return _example(model, step, counts, few, pipeline(image_record(record)), record)

    affordable = MAP_BYTES / example(records[0]).features.nbytes / (len(counts) + 1)
    chosen = _choose(records, counts, int(min(max(affordable, FEWEST_IMAGES), most)))
    return [example(record) for record in track(chosen, 'Building templates')]


def _plain_labels(record: Record) -> list[int]:
    return [box['bbox_label'] for box in record['instances'] if not box['ignore_flag']]


def _choose(records: Iterable[Record], labels: Collection[int], most: int) -> list[Record]:
    """Enough images that each class is in `most`, and as many again that hold none of them."""
    taken: Counter[int | None] = Counter()
    chosen: dict[str, Record] = {}
    for record in records:
        held: set[int | None] = {label for label in _plain_labels(record) if label in labels}
        held = held or {None}
        if record['img_path'] not in chosen and any(taken[label] < most for label in held):
            chosen[record['img_path']] = record
            taken.update(held)
    return list(chosen.values())


@torch.no_grad()
def _example(
    model: BranchedDetector,
    step: GrowthStep,
    wanted: Collection[int],
    few: bool,
    loaded: dict[str, Any],
    record: Record,
) -> Example:
    batch = model.data_preprocessor(pseudo_collate([loaded]), False)
    maps = model.extract_feat(batch['inputs'])
    levels = model.base.extract_feat(maps)
    (found,), (proposals,) = detect_and_propose(model.base, levels, batch['data_samples'], False)
    view = ImageView(model, batch['inputs'][0], [m[0] for m in maps], batch['data_samples'][0])

    instances, size = record['instances'], view.size()
    boxes = size.new_tensor([box['bbox'] for box in instances]).view(-1, 4) / size
    labels = size.new_tensor([box['bbox_label'] for box in instances]).long()
    usable = [box['bbox_label'] in wanted and not box['ignore_flag'] for box in instances]
    plain = size.new_tensor(usable).bool()
    own = (labels >= step.labels.start) & (labels < step.labels.stop)
    rivals = found.bboxes[found.scores >= WEAKEST_RIVAL][:RIVALS]
    rivals = torch.cat([rivals, proposals.boxes[: PROPOSED_RIVALS if few else 0]])
    proposed = functional.normalize(proposals.roi_features)
    return Example(
        features=view.features(step.encoder).half(),
        boxes=boxes[plain],
        labels=labels[plain] - step.labels.start,
        ignored=boxes[own & ~plain],
        others=torch.cat([boxes[~own], view.in_shares(rivals)]),
        roi_features=roi_features(model.base, levels, boxes[plain] * view.size(original=False)),
        roi_background=proposed.sum(dim=0) / max(len(proposed), 1),
    )
