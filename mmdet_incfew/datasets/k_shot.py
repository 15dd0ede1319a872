import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS
from mmengine.dist import is_main_process
from mmengine.logging import print_log
from torchvision.ops import box_iou

from ..core import ClassList, InputError
from ..core.class_list import spelling
from ..core.shots import draw_shots, too_few_boxes
from .readers.annotations import Record
from .records import relabel
from .shot_lists import Listed, read_shot_list, write_shot_list
from .wrapper import LabelWrapper

# A box, and the position of its image's record.
Shot = tuple[int, dict[str, Any]]
SAME_BOX_IOU = 0.8  # Readers clip and round a listed box in different ways.


@DATASETS.register_module()
class KShotDataset(LabelWrapper):
    """Exactly K boxes of each class, and only their images. Every other box is removed.

    A class's draw depends on the seed and its own boxes alone, and leaves out difficult boxes.

    Args:
        shots: K.
        seed: Seeds the draw, and chooses among TFA's seed folders.
        keep: The classes to draw. Defaults to all.
        shot_list: A file saved by `save_to`, or a folder of TFA's VOC lists or COCO shot files.
        save_to: Where to record the shots.
    """

    def __init__(
        self,
        dataset: Any,
        shots: int,
        seed: int = 0,
        keep: Sequence[str] | str | None = None,
        shot_list: str | None = None,
        save_to: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(shots, int) or shots < 1:
            raise InputError(f'shots must be a positive whole number, not {shots!r}.')
        self.shots, self.seed, self.keep = shots, seed, ClassList(keep or ())
        self.shot_list, self.save_to = shot_list, save_to
        super().__init__(dataset, **kwargs)

    def edit(self, records: list[Record], classes: ClassList) -> list[Record]:
        relabel(records, classes, self.settle_classes(classes))
        chosen = self._choose(records, self.keep or self.classes)
        if self.save_to and is_main_process():
            listed = {
                name: [Listed(_stem(records[index]), box['bbox']) for index, box in shots]
                for name, shots in chosen.items()
            }
            write_shot_list(Path(self.save_to), listed)
        boxes = defaultdict(list)
        for index, box in (shot for shots in chosen.values() for shot in shots):
            boxes[index].append(
                {**box, 'ignore_flag': 0}
            )  # A published list may name a difficult box.
        total = sum(map(len, chosen.values()))
        print_log(f'{total} shots of {len(chosen)} classes, in {len(boxes)} images.', 'current')
        return [{**records[index], 'instances': boxes[index]} for index in sorted(boxes)]

    def _choose(self, records: list[Record], names: ClassList) -> dict[str, list[Shot]]:
        by_label = defaultdict(list)
        for index, record in enumerate(records):
            for box in record['instances']:
                by_label[box['bbox_label']].append((index, box))
        pools = {name: by_label[self.classes.index(name)] for name in names}
        if self.shot_list:
            lists = read_shot_list(Path(self.shot_list).expanduser(), names, self.shots, self.seed)
            return {
                name: self._follow(listed, name, pools[name], records)
                for name, listed in zip(names, lists, strict=True)
            }
        chosen = {name: self._draw(name, _plain(pool), records) for name, pool in pools.items()}
        too_few_boxes({name: len(shots) for name, shots in chosen.items()}, self.shots)
        return chosen

    def _draw(self, name: str, pool: list[Shot], records: list[Record]) -> list[Shot]:
        by_image = defaultdict(list)
        for shot in pool:
            by_image[records[shot[0]]['img_path']].append(shot)
        return draw_shots(by_image, self.shots, f'{self.seed} {spelling(name)}')

    def _follow(
        self, listed: list[Listed], name: str, pool: list[Shot], records: list[Record]
    ) -> list[Shot]:
        by_image = defaultdict(list)
        for shot in pool:
            for key in {_stem(records[shot[0]]), str(records[shot[0]].get('img_id'))}:
                by_image[key].append(shot)
        found: dict[int, Shot] = {}
        for image, corners in listed:
            matches = _nearest(by_image[image], corners) if corners else by_image[image]
            if not matches:
                raise InputError(
                    f'{self.shot_list} lists a {name} in {image}; the data has no such box.'
                )
            found.update({id(box): (index, box) for index, box in matches})
        shots = list(found.values())
        if any(corners for _, corners in listed) and len(shots) <= self.shots:
            chosen = shots
        else:
            chosen = self._draw(name, _plain(shots), records)
            chosen += [shot for shot in shots if shot[1]['ignore_flag']][: self.shots - len(chosen)]
        if len(chosen) != self.shots or len(listed) > self.shots:
            print_log(
                f'{self.shot_list} gives {len(shots)} boxes of {name} for {self.shots} shots; '
                f'using {len(chosen)}.',
                'current',
                logging.WARNING,
            )
        return chosen


def _stem(record: Record) -> str:
    return Path(record['img_path']).stem


def _plain(shots: list[Shot]) -> list[Shot]:
    return [shot for shot in shots if not shot[1]['ignore_flag']]


def _nearest(shots: list[Shot], corners: list[float]) -> list[Shot]:
    if not shots:
        return []
    boxes = torch.tensor([corners, *(box['bbox'] for _, box in shots)], dtype=torch.float64)
    overlap, best = box_iou(boxes[:1], boxes[1:])[0].max(dim=0)
    return [shots[int(best)]] if overlap >= SAME_BOX_IOU else []
