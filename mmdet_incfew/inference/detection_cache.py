"""A model looks at an image once. SQLite makes each write atomic and lets runs share the cache."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.logging import print_log
from rich.progress import track

from ..core.caches import cache_entry, unusable_cache
from .cache_keys import image_key
from .predictor import Detections, Predictor

IMAGES_PER_WRITE = 256
SECONDS_TO_WAIT_FOR_LOCK = 600


def detect_once(
    predictor: Predictor, records: Sequence[Mapping[str, Any]], title: str
) -> list[Detections]:
    """The detections for each record, from the cache where it has them, under a progress bar.

    In a distributed run every rank must call this; each then takes its share of the images.
    """
    keys = [image_key(record) for record in records]
    rank, world_size = dist.get_dist_info()
    share = dict(list(dict(zip(keys, records, strict=True)).items())[rank::world_size])
    path = cache_entry('detections', f'{predictor.fingerprint}.sqlite')
    try:
        with closing(sqlite3.connect(path, timeout=SECONDS_TO_WAIT_FOR_LOCK)) as database:
            found = _fill(database, predictor, share, title)
    except (OSError, sqlite3.Error) as error:
        raise unusable_cache(path, error) from error
    for others in dist.all_gather_object(found):
        found.update(others)
    return [_unpack(found[key]) for key in keys]


def _fill(
    database: sqlite3.Connection,
    predictor: Predictor,
    records: dict[str, Mapping[str, Any]],
    title: str,
) -> dict[str, bytes]:
    database.execute('CREATE TABLE IF NOT EXISTS found (image TEXT PRIMARY KEY, boxes BLOB)')
    found = {key: row for key, row in database.execute('SELECT * FROM found') if key in records}
    missing = [key for key in records if key not in found]
    print_log(f'Detections: {len(found)} images cached, {len(missing)} to run.', 'current')
    if not missing:
        return found
    results = track(
        predictor.predict([records[key] for key in missing]),
        title,
        total=len(missing),
        disable=not dist.is_main_process(),
    )
    unsaved = []
    for key, detections in zip(missing, results, strict=True):
        found[key] = _pack(detections)
        unsaved.append((key, found[key]))
        if len(unsaved) == IMAGES_PER_WRITE or key == missing[-1]:
            with database:
                database.executemany('INSERT OR REPLACE INTO found VALUES (?, ?)', unsaved)
            unsaved.clear()
    return found


def _pack(detections: Detections) -> bytes:
    return torch.column_stack(list(detections)).float().numpy().tobytes()


def _unpack(packed: bytes) -> Detections:
    rows = torch.from_numpy(np.frombuffer(packed, np.float32).reshape(-1, 6).copy())
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].long())
