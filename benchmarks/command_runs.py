"""Times whole commands, and scores their results."""

import hashlib
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou

from mmdet_incfew.branch.encoder import TimmEncoder
from mmdet_incfew.branch.settings import Look
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.files import replacing, write_text
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections, Predictor, detect_once
from mmdet_incfew.report.assessment import Assessment, mean
from mmdet_incfew.report.outcomes import CONFIDENT

Figures = dict[str, float]
GROUPS = ('Old', 'New', 'All')
RATES = [f'{group} {rate}' for group in GROUPS[:2] for rate in ('precision', 'recall')]
RATES += ['New AP75', 'New AP50:95', 'Right at 0.5', 'Twins']
INCFEW = Path(sys.executable).with_name('incfew')


def seconds_of(*command: object) -> float:
    """A whole process's wall time. Our cache is cold."""
    search = filter(None, [str(Path(__file__).parent), os.environ.get('PYTHONPATH')])  # stock_ops
    with TemporaryDirectory() as cold:
        environment = dict(os.environ, INCFEW_CACHE=cold, PYTHONPATH=os.pathsep.join(search))
        start = time.perf_counter()
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True)
        if done.returncode:
            sys.exit(f'{command} failed:\n{done.stderr.decode()[-3000:]}')
        return time.perf_counter() - start


def kept(file: Path, work: Callable[[], Any]) -> Any:
    """What `work` gives, or gave in an earlier run."""
    if not file.is_file():
        write_text(file, json.dumps(work()))
    return json.loads(file.read_text())


def group_figures(rows: Sequence[dict[str, Any]], num_old: int) -> Figures:
    """Means of a report's rows. A model that detects nothing has no precision."""
    groups = dict(zip(GROUPS, (rows[:num_old], rows[num_old:], rows), strict=True))

    def of(group: str, key: str) -> float:
        return math.nan if (value := mean(row[key] for row in groups[group])) is None else value

    return {
        **{group: of(group, 'ap50') for group in GROUPS},
        'New AP50:95': of('New', 'coco_ap'),
        'New COCO AP50': of('New', 'coco_ap50'),
        **{rate: of(*rate.split()) for rate in RATES[:4]},
    }


def score(model: Path, val: Path, fast: bool = True) -> Figures:
    """As `--val` reports them. Old means the base's classes, and new all added since."""
    predictor, found = Predictor(model, fast=fast), read_annotations([val], split='val')
    relabel(found.records, found.classes, predictor.classes)
    detections = detect_once(predictor, found.records, 'Scoring')
    sure = [each.select(each.scores >= CONFIDENT) for each in detections]
    rows = Assessment(found.records, detections, predictor.classes).rows()
    tight = score_detections(found.records, detections, predictor.classes, iou_thr=0.75)
    num_old = len(predictor.checkpoint.history[0])
    return {
        **group_figures(rows, num_old),
        'New AP75': mean(
            float(c['ap']) for n, c in tight.items() if n in predictor.classes.names[num_old:]
        )
        or 0,
        'Right at 0.5': _right_near_a_half(found.records, detections, predictor.classes, num_old),
        'Twins': sum(_count_twins(each, num_old) for each in sure)
        / max(sum(len(each.scores) for each in sure), 1),
        'boxes': fmean(int((each.labels >= num_old).sum()) for each in detections),
    }


def _right_near_a_half(
    records: Sequence[Any], detections: Sequence[Detections], classes: ClassList, num_old: int
) -> float:
    """The share of the new classes' boxes with a score from 0.4 to 0.6 that AP takes as right."""
    totals = []
    for lowest in (0.4, 0.6):
        shown = [
            each.select((each.scores >= lowest) & (each.labels >= num_old)) for each in detections
        ]
        curves = [c for c in score_detections(records, shown, classes).values() if c['num_dets']]
        right = [float(c['recall'][-1]) * c['num_gts'] for c in curves]
        # Boxes on difficult objects are in `num_dets`, and count neither way.
        judged = (
            n / float(c['precision'][-1]) if n else c['num_dets']
            for n, c in zip(right, curves, strict=True)
        )
        totals.append(np.array([sum(right), sum(judged)]))
    right_between, between = totals[0] - totals[1]
    return float(right_between / between) if between else math.nan


def _count_twins(found: Detections, num_old: int) -> int:
    """The boxes that overlap one of another class by an IoU above 0.5, unless both are old."""
    twins = (box_iou(found.boxes, found.boxes) > 0.5) & (found.labels[:, None] != found.labels)
    new = found.labels >= num_old
    return int((twins & (new[:, None] | new)).any(dim=1).sum())


def add_and_score(
    base: Path, steps: Sequence[Path], out: Path, val: Path, *flags: object
) -> Figures:
    """`incfew add` for each step's data, timed without `--val`, and then the last one's figures.

    That one's result is in `out`, and the others' beside it.
    """

    def work() -> Figures:
        folders = [*(Path(f'{out}_step{n}') for n in range(1, len(steps))), out]
        seconds = sum(
            seconds_of(INCFEW, 'add', model, data, '--out', folder, '--overwrite', *flags)
            for model, data, folder in zip([base, *folders], steps, folders, strict=False)
        )
        return {**score(out, val), 'seconds': seconds}

    return kept(out / 'figures.json', work)


@contextmanager
def shared_encodings(folder: Path = Path('work_dirs/benchmarks/maps')) -> Iterator[None]:
    """Over all runs, a frozen encoder looks at each view once. Not for timings."""
    encode = TimmEncoder.forward

    def encode_once(encoder: TimmEncoder, images: Tensor, look: Look) -> Tensor:
        maps = []
        for image in images:
            name = hashlib.md5(image.cpu().contiguous().numpy().data).hexdigest()
            if not (file := folder / look.encoder / f'{name}.npy').is_file():
                with replacing(file) as partial, partial.open('wb') as stream:
                    np.save(stream, encode(encoder, image[None], look)[0].half().cpu().numpy())
            maps.append(torch.from_numpy(np.load(file)))
        return torch.stack(maps).to(images.device, torch.float32)

    with patch.object(TimmEncoder, 'forward', encode_once):
        yield
