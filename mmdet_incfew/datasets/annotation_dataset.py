from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..inference.image_loading import loading_as_labelled
from .base import NamedDataset
from .readers import read_annotations
from .readers.annotations import Record
from .records import describe_counts, relabel


@DATASETS.register_module()
class AnnotationDataset(NamedDataset):
    """Reads COCO, VOC or YOLO labels, and matches their classes to `metainfo.classes` by name.

    Without `metainfo.classes` it has every class in the files.

    Args:
        ann_file: A COCO JSON, a VOC id list, a YOLO data.yaml or a folder; or a list of these.
        data_root: The folder that relative paths start from.
        data_prefix: `dict(img=FOLDER)`, if the images are not in the format's usual place.
        max_images: Take at most this many, evenly spaced.
    """

    def __init__(
        self,
        ann_file: str | Sequence[str],
        data_root: str | None = None,
        data_prefix: dict[str, str] | None = None,
        pipeline: Sequence[Any] = (),
        max_images: int | None = None,
        **kwargs: Any,
    ) -> None:
        names = [ann_file] if isinstance(ann_file, str | Path) else ann_file
        self.ann_files = [Path(data_root or '', name).expanduser() for name in names]
        self.max_images = max_images
        super().__init__(
            ann_file=str(self.ann_files[0].absolute()),
            data_root=data_root,
            data_prefix=data_prefix or {},
            pipeline=loading_as_labelled(pipeline),
            **kwargs,
        )

    def load_data_list(self) -> list[Record]:
        split = 'val' if self.test_mode else 'train'
        found = read_annotations(self.ann_files, self.data_prefix.get('img'), split)
        if self.max_images and (count := len(found.records)) > self.max_images:
            found.records = [
                found.records[i * count // self.max_images] for i in range(self.max_images)
            ]
        others = relabel(found.records, found.classes, self.settle_classes(found.classes))
        boxes = sum(len(record['instances']) for record in found.records)
        summary = (
            f'{", ".join(map(str, self.ann_files))}: {len(found.records)} images, {boxes} boxes.'
        )
        if found.changes:
            summary += f' Boxes {describe_counts(found.changes)}.'
        if others:
            summary += f' Left out, as other classes: {describe_counts(others)}.'
        print_log(summary, 'current')
        return found.records
