"""`report.html`: one file, with no script and no link to anything outside it."""

import base64
import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
from jinja2 import Environment, StrictUndefined
from matplotlib import rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from ...evaluation.scoring import Curve
from ..pictures import Panel, class_colour, load_pixels
from .results import figure_table

TEMPLATE = Path(__file__).with_name('report.html.jinja')
LONG_SIDE = 480
MOST_CURVES = 20


def render_report(
    report: dict[str, Any],
    curves: dict[str, Curve],
    pseudo_labels: list[Panel],
    pairs: list[tuple[Panel, Panel]],
) -> str:
    """Args:
    curves: The new classes' precision and recall.
    pairs: An image's detections before and after.
    """
    header, rows = figure_table(report)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE.read_text('utf-8')).render(
        report=report,
        header=header,
        rows=rows,
        charts=_charts(report['loss'], curves),
        pseudo_labels=list(map(_picture, pseudo_labels)),
        pairs=[list(map(_picture, pair)) for pair in pairs],
    )


def _data_url(media_type: str, content: bytes) -> str:
    return f'data:{media_type};base64,{base64.b64encode(content).decode()}'


def _picture(panel: Panel) -> dict[str, Any]:
    """The browser draws the boxes and their names, so that any script's letters show."""
    pixels = load_pixels(panel.image)
    scale = LONG_SIDE / max(pixels.shape[:2])
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    boxes = [
        dict(
            corners=[round(c * scale) for c in box.corners],
            caption=box.caption,
            colour=to_hex(box.colour),
        )
        for box in panel.boxes
    ]
    url = _data_url(
        'image/jpeg', cv2.imencode('.jpg', pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    )
    return dict(
        title=panel.title, url=url, height=pixels.shape[0], width=pixels.shape[1], boxes=boxes
    )


def _charts(loss: list[tuple[int, float]], curves: dict[str, Curve]) -> str:
    figure = Figure((11, 3.8), layout='constrained')
    left, right = figure.subplots(1, 2)
    left.plot([iteration for iteration, _ in loss], [value for _, value in loss])
    left.set(title='Training loss', xlabel='Iteration', ylim=(0, None))
    shown = dict(list(curves.items())[:MOST_CURVES])
    lines = [
        right.plot(curve['recall'], curve['precision'], color=class_colour(index))[0]
        for index, curve in enumerate(shown.values())
    ]
    right.set(title='New classes', xlabel='Recall', ylabel='Precision', xlim=(0, 1), ylim=(0, 1.02))
    for text in figure.legend(
        lines, list(shown), loc='outside right upper', fontsize=8
    ).get_texts():
        text.set_parse_math(False)
    image = BytesIO()
    with rc_context({'svg.fonttype': 'none'}), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph')  # The text stays text, for the browser's fonts.
        figure.savefig(image, format='svg')
    return _data_url('image/svg+xml', image.getvalue())
