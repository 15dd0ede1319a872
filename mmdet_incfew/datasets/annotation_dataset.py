import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..core.terminal import printable
from ..inference.image_loading import loading_as_labelled
from .base import NamedDataset
from .readers import read_annotations
from .readers.annotations import Record
from .records import describe_counts, relabel


@DATASETS.register_module()
class AnnotationDataset(NamedDataset):
    """Reads labels in any of our formats, and matches their classes to `metainfo.classes` by name.

    Without `metainfo.classes` it has every class in the files.

    Args:
        ann_file: A COCO JSON, a CVAT XML, a list, a YOLO data.yaml or a folder; or several.
        data_root: The folder that relative paths start from.
        data_prefix: `dict(img=FOLDER)`, if the images are not in the format's usual place.
        max_images: Take at most this many, evenly spaced.
        without: Paths of images to leave out.
        keep_unlabelled: Take images that no label file covers, as background.
        bare: Take the images alone, without any box.
    """

    def __init__(
        self,
        ann_file: str | Sequence[str],
        data_root: str | None = None,
        data_prefix: dict[str, str] | None = None,
        pipeline: Sequence[Any] = (),
        max_images: int | None = None,
        without: Collection[str] = (),
        keep_unlabelled: bool = False,
        bare: bool = False,
        **kwargs: Any,
    ) -> None:
        names = [ann_file] if isinstance(ann_file, str | Path) else ann_file
        self.ann_files = [Path(data_root or '', name).expanduser() for name in names]
        self.max_images, self.keep_unlabelled, self.bare = max_images, keep_unlabelled or bare, bare
        self.without = set(map(os.path.abspath, without))
        super().__init__(
            ann_file=str(self.ann_files[0].absolute()),
            data_root=data_root,
            data_prefix=data_prefix or {},
            pipeline=loading_as_labelled(pipeline),
            **kwargs,
        )

    def load_data_list(self) -> list[Record]:
        split = 'val' if self.test_mode else 'train'
        image_dir = self.data_prefix.get('img')
        found = read_annotations(self.ann_files, image_dir, split, self.keep_unlabelled)
        found.records = [r for r in found.records if r['img_path'] not in self.without]
        if self.max_images and (count := len(found.records)) > self.max_images:
            found.records = [
                found.records[i * count // self.max_images] for i in range(self.max_images)
            ]
        for record in found.records if self.bare else ():
            record['instances'] = []
        others = relabel(found.records, found.classes, self.settle_classes(found.classes))
        boxes = sum(len(record['instances']) for record in found.records)
        summary = (
            f'{", ".join(map(str, self.ann_files))}: {len(found.records)} images, {boxes} boxes.'
        )
        if found.changes:
            summary += f' Boxes {describe_counts(found.changes)}.'
        if others:
            summary += f' Left out, as other classes: {describe_counts(others)}.'
        if unused := found.files.describe():
            summary += f' Files not used: {unused}.'
        print_log(printable(' '.join([summary, *found.notes])), 'current')
        return found.records
