"""Times whole commands, and scores their results."""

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

from torch import Tensor

from mmdet_incfew.apis.adding.results import CONFIDENT, precision_and_recall
from mmdet_incfew.core.files import write_text
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.detectors.image_view import ImageView
from mmdet_incfew.models.layers.encoders import OWN

Figures = dict[str, float]
GROUPS = ('Old', 'New', 'All')
RATES = [f'{group} {rate}' for group in GROUPS[:2] for rate in ('precision', 'recall')]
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

    def mean(group: str, key: str) -> float:
        return fmean([row[key] for row in groups[group] if row[key] is not None] or [math.nan])

    return {
        **{group: mean(group, 'ap_after') for group in GROUPS},
        **{rate: mean(*rate.split()) for rate in RATES},
    }


def score(model: Path, val: Path, fast: bool = True) -> Figures:
    """As `--val` reports them. Old means the base's classes, and new all added since."""
    predictor, found = Predictor(model, fast=fast), read_annotations([val], split='val')
    relabel(found.records, found.classes, predictor.classes)
    detections = list(predictor.predict(found.records))
    sure = [each.select(each.scores >= CONFIDENT) for each in detections]
    curves = score_detections(found.records, detections, predictor.classes)
    columns = precision_and_recall(score_detections(found.records, sure, predictor.classes))
    columns['ap_after'] = {name: float(curve['ap']) for name, curve in curves.items()}
    rows = [{key: columns[key].get(name) for key in columns} for name in predictor.classes]
    return group_figures(rows, len(predictor.checkpoint.history[0]))


def add_and_score(base: Path, data: Path, out: Path, val: Path, *flags: object) -> Figures:
    """`incfew add`, timed without `--val`, and then its figures."""

    def work() -> Figures:
        seconds = seconds_of(INCFEW, 'add', base, data, '--out', out, '--overwrite', *flags)
        return {**score(out, val), 'seconds': seconds}

    return kept(out / 'figures.json', work)


@contextmanager
def shared_encodings() -> Iterator[None]:
    """While many models are scored, a frozen encoder looks at each image once. Not for timings."""
    encode, maps = ImageView._encode, dict[Any, Tensor]()

    def encode_once(view: ImageView, encoder: str) -> Tensor:
        key = encoder, view._sample.img_path, view._sample.img_shape
        if encoder != OWN and key not in maps:
            maps[key] = encode(view, encoder)
        return maps[key] if key in maps else encode(view, encoder)

    with patch.object(ImageView, '_encode', encode_once):
        yield
