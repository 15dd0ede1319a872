from collections import Counter
from typing import Any

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..core import ClassList, InputError
from ..core.errors import check_choice
from ..core.label_selection import OVERLAPS, select_pseudo_boxes
from ..core.tables import format_table
from ..inference import Detections, Predictor, detect_once
from .readers.annotations import Record
from .records import relabel, true_corners
from .wrapper import LabelWrapper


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
        batch_size: For the old model.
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
        batch_size: int = 8,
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
        self._old = Predictor(old_model, old_config, score_thr, nms_iou, batch_size)
        super().__init__(dataset, **kwargs)

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        old = self.__dict__.pop('_old')  # Neither workers nor the GPU should keep the old model.
        relabel(records, classes, self.settle_classes(classes_with_old(classes, old.classes)))
        labels = old.classes.positions_in(self.classes)
        kept: Counter[int] = Counter()
        dropped: Counter[int] = Counter()
        for record, detections in zip(
            records, detect_once(old, records, 'Labelling with the old model'), strict=True
        ):
            true = true_corners(record['instances'])
            keep = select_pseudo_boxes(detections.boxes, true, self.overlap, self.overlap_thr)
            added = _as_instances(detections.select(keep), labels)
            record['instances'] = record['instances'] + added
            record['dropped_instances'] = _as_instances(detections.select(~keep), labels)
            kept.update(box['bbox_label'] for box in added)
            dropped.update(box['bbox_label'] for box in record['dropped_instances'])
        rows = [(self.classes[i], kept[i], dropped[i]) for i in labels if i is not None]
        rows.append(('all', kept.total(), dropped.total()))
        print_log(
            f'Pseudo labels from {old.checkpoint.path}, dropped where {self.overlap} with a true '
            f'box is above {self.overlap_thr}:\n{format_table(("class", "kept", "dropped"), rows)}',
            'current',
        )
        return records


def _as_instances(detections: Detections, labels: list[int | None]) -> list[dict[str, Any]]:
    return [
        dict(bbox=box, bbox_label=labels[label], ignore_flag=0, score=score)
        for box, score, label in zip(*(column.tolist() for column in detections), strict=True)
        if labels[label] is not None
    ]
