"""`report.html`: one file, with no script and no link to anything outside it."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.colors import to_hex

from ..core.owned_folder import OwnedFolder
from ..core.tables import percent
from .assessment import Assessment, side_of
from .content import Report, figure_table
from .outcomes import BACKGROUND, Outcome
from .pictures import DROPPED_COLOUR, KEPT_COLOUR, TRUE_COLOUR, Box, Panel, load_pixels

TEMPLATE = Path(__file__).with_name('report.html.jinja')
FILES = ('report.html', 'report.json')
LONG_SIDE, CLOSE_UP_SIDE = 480, 240
CONTEXT = 0.4  # Around a box in a close-up, in its longer side.
GALLERY, CURVE_POINTS, MOST_CONFUSED = 12, 100, 30


def write_report(
    out: OwnedFolder,
    report: Report,
    assessment: Assessment,
    panels: Mapping[str, Sequence[Panel]],
) -> Report:
    """Returns what `report.json` holds. `panels` are further pictures, by their heading."""
    header, rows = figure_table(report)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(TEMPLATE.read_text('utf-8')).render(
        report=report,
        header=header,
        rows=rows,
        means=sum(row[0] == 'mean' for row in rows),
        percent=percent,
        curves={n: _line(c['recall'], c['precision'], 1, 1) for n, c in assessment.curves.items()},
        loss=_loss_line(report.get('loss')),
        confusion=_most_confused(**report['confusion']),
        galleries=_galleries(assessment),
        suspects=[_close_up(assessment, each) for each in assessment.suspects],
        panels={heading: list(map(_picture, each)) for heading, each in panels.items() if each},
    )
    # The JSON comes last, since it marks a run as finished.
    texts = page, json.dumps(report, indent=1, ensure_ascii=False)
    for name, text in zip(FILES, texts, strict=True):
        out.write(name, text)
    return json.loads(texts[1])


def _line(xs: Sequence[float], ys: Sequence[float], widest: float, highest: float) -> str:
    """Points for a chart of 100 by 100."""
    places = np.unique(np.geomspace(1, len(xs), CURVE_POINTS).round()) if len(xs) else ()
    chosen = sorted(
        {*(int(at) - 1 for at in places), *range(0, len(xs), len(xs) // CURVE_POINTS + 1)}
    )
    return ' '.join(
        f'{100 * xs[at] / widest:.1f},{100 - 100 * ys[at] / highest:.1f}' for at in chosen
    )


def _loss_line(loss: Sequence[tuple[int, float]] | None) -> dict[str, Any] | None:
    if not loss:
        return None
    steps, values = zip(*loss, strict=True)
    highest = max(values) or 1
    return dict(points=_line(steps, values, steps[-1], highest), steps=steps[-1], highest=highest)


def _most_confused(classes: list[str | None], counts: list[list[int]]) -> dict[str, Any]:
    table = np.array(counts)
    wrong = (table.sum(axis=0) + table.sum(axis=1) - 2 * table.diagonal())[:-1]
    shown = [*sorted(np.argsort(-wrong, kind='stable')[:MOST_CONFUSED].tolist()), len(wrong)]
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    return dict(
        names=[classes[at] or 'background' for at in shown],
        rows=[[(table[true, found], shares[true, found]) for found in shown] for true in shown],
        cut=len(wrong) > MOST_CONFUSED,
    )


def _galleries(assessment: Assessment) -> dict[str, list[dict[str, Any]]]:
    by_score = sorted(assessment.outcomes, key=attrgetter('score'), reverse=True)
    misses = [each for each in by_score if each.found == BACKGROUND]
    worst = {
        # A large object that got no score at all is the plainest failure.
        'Worst misses': sorted(misses, key=lambda each: (each.score, -side_of(each.box))),
        'Surest false alarms': [each for each in by_score if each.true == BACKGROUND],
        'Surest confusions': [
            each for each in by_score if each.true != each.found and BACKGROUND not in each[1:3]
        ],
    }
    return {
        heading: [_close_up(assessment, each) for each in outcomes[:GALLERY]]
        for heading, outcomes in worst.items()
    }


def _close_up(assessment: Assessment, outcome: Outcome) -> dict[str, Any]:
    record = assessment.records[outcome.image]
    true, found = assessment.name(outcome.true), assessment.name(outcome.found)
    if found is None:
        title, colour = f'{true}, missed', TRUE_COLOUR
    elif true is None:
        title, colour = f'No label, found as {found} {outcome.score:.2f}', DROPPED_COLOUR
    else:
        title, colour = f'{true}, found as {found} {outcome.score:.2f}', KEPT_COLOUR
    panel = Panel(
        record, f'{title}\n{Path(record["img_path"]).name}', [Box(outcome.box, '', colour)]
    )
    x1, y1, x2, y2 = outcome.box
    margin = max(CONTEXT * max(x2 - x1, y2 - y1), 16)
    return _picture(panel, (x1 - margin, y1 - margin, x2 + margin, y2 + margin))


def _picture(panel: Panel, window: Iterable[float] = ()) -> dict[str, Any]:
    """The browser draws the boxes and their names, so that any script's letters show."""
    left, top, right, bottom = [max(round(each), 0) for each in window] or (0, 0, None, None)
    pixels = load_pixels(panel.image)[top:bottom, left:right]
    scale = (CLOSE_UP_SIDE if window else LONG_SIDE) / max(pixels.shape[:2])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    boxes = [
        dict(
            corners=((np.array(box.corners) - [left, top] * 2) * scale)
            .round()
            .astype(int)
            .tolist(),
            caption=box.caption,
            colour=to_hex(box.colour),
        )
        for box in panel.boxes
    ]
    jpeg = cv2.imencode('.jpg', pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    url = f'data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}'
    return dict(title=panel.title, url=url, height=height, width=width, boxes=boxes)
