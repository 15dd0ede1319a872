from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..collector import collector_paused
from ..core import ClassList, InputError
from ..core.errors import check_choice
from ..core.label_selection import OVERLAPS, select_pseudo_boxes
from ..core.tables import format_table
from ..inference import Detections, Predictor, detect_once
from .readers.annotations import Record
from .records import relabel, true_corners
from .wrapper import LabelWrapper

IMAGES_AT_ONCE = 64


def classes_with_old(classes: ClassList, old: ClassList) -> ClassList:
    """A list that already has the old classes keeps its order; otherwise they come first."""
    return old + classes if old - classes else classes


@DATASETS.register_module()
class PseudoLabelDataset(LabelWrapper):
    """Adds an old model's detections to a dataset's true boxes, unless they overlap one.

    Added boxes carry a `score`; each record lists the others under `dropped_instances`.

    Args:
        dataset: Any mmdet detection dataset.
        old_model: The checkpoint of any mmdet detector. `IncFewRunner` fills in `load_from`.
        old_config: Its config file, if the checkpoint holds none.
        overlap: 'iou', 'giou', 'diou' or 'ciou'.
        overlap_thr: A detection is dropped if its overlap with any true box is above this.
        score_thr: Weaker detections are not considered.
        nms_iou: The IoU threshold of the old model's NMS.
        batch_size: For the old model. Defaults to what suits the device.
        ignore_thr: Detections from this score up to `score_thr` are added as ignored boxes.
        labelled: Classes whose every object has a true box, and which so get no more.
    """

    def __init__(
        self,
        dataset: Any,
        old_model: str | None = None,
        old_config: str | None = None,
        overlap: str = 'ciou',
        overlap_thr: float = 0.5,
        score_thr: float = 0.3,
        nms_iou: float = 0.45,
        batch_size: int | None = None,
        ignore_thr: float | None = None,
        labelled: Sequence[str] | str = (),
        **kwargs: Any,
    ) -> None:
        if not old_model:
            raise InputError('PseudoLabelDataset needs a checkpoint: set load_from or old_model.')
        self.overlap, self.overlap_thr = overlap.lower(), overlap_thr
        check_choice('overlap', self.overlap, OVERLAPS)
        if not (0 <= score_thr <= 1 and 0 <= nms_iou <= 1 and -1 <= overlap_thr <= 1):
            raise InputError(
                "PseudoLabelDataset's thresholds are shares, such as 0.5, not percent."
            )
        self.score_thr, self.labelled = score_thr, ClassList(labelled)
        lowest = min(score_thr, ignore_thr or 1)
        self._old = Predictor(old_model, old_config, lowest, nms_iou, batch_size)
        super().__init__(dataset, **kwargs)

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        old = self.__dict__.pop('_old')  # Neither workers nor the GPU should keep the old model.
        relabel(records, classes, self.settle_classes(classes_with_old(classes, old.classes)))
        labels = old.classes.positions_in(self.classes)
        labels = [
            None if name in self.labelled else at
            for name, at in zip(old.classes, labels, strict=True)
        ]
        kept: Counter[int] = Counter()
        dropped: Counter[int] = Counter()
        found = detect_once(old, records, 'Labelling with the old model')
        with collector_paused():
            for start in range(0, len(records), IMAGES_AT_ONCE):
                part = slice(start, start + IMAGES_AT_ONCE)
                for record, box, keep in self._select(records[part], found[part], labels):
                    record['instances' if keep else 'dropped_instances'].append(box)
                    (kept if keep else dropped)[box['bbox_label']] += not box['ignore_flag']
        rows = [(self.classes[i], kept[i], dropped[i]) for i in labels if i is not None]
        rows.append(('all', kept.total(), dropped.total()))
        print_log(
            f'Pseudo labels from {old.checkpoint.path}, dropped where {self.overlap} with a true '
            f'box is above {self.overlap_thr}:\n{format_table(("class", "kept", "dropped"), rows)}',
            'current',
        )
        return records

    def _select(
        self, records: list[Record], found: list[Detections], labels: list[int | None]
    ) -> Iterator[tuple[Record, dict[str, Any], bool]]:
        """Each detection as an instance, with its record and whether it is kept."""
        for record in records:
            record.update(instances=list(record['instances']), dropped_instances=[])
        pairs = zip(found, records, strict=True)
        counts = torch.tensor([(len(each.scores), len(r['instances'])) for each, r in pairs])
        true = true_corners(box for record in records for box in record['instances'])
        joined = Detections.joined(found)
        keeps = select_pseudo_boxes(joined.boxes, true, self.overlap, self.overlap_thr, counts)
        columns = (*joined, keeps, torch.repeat_interleave(counts[:, 0]))
        for box, score, label, keep, image in zip(*(c.tolist() for c in columns), strict=True):
            if labels[label] is not None:
                unsure = int(score < self.score_thr)
                instance = dict(bbox=box, bbox_label=labels[label], ignore_flag=unsure, score=score)
                yield records[image], instance, keep
