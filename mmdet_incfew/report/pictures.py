"""Grids of images with boxes."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..core import ClassList, InputError
from ..core.files import replacing
from ..inference import Detections, LoadImageAsLabelled, Predictor
from ..inference.predictor import image_record
from .captions import captions_for

PANEL_INCHES = 3.2
MOST_PANELS = 120
TRUE_COLOUR, KEPT_COLOUR, DROPPED_COLOUR = 'limegreen', 'deepskyblue', 'tomato'
Image = str | Path | Mapping[str, Any]


@dataclass
class Box:
    corners: Sequence[float]
    caption: str
    colour: Any


@dataclass
class Panel:
    image: Image
    title: str = ''
    boxes: list[Box] = field(default_factory=list)


def class_colour(label: int) -> Any:
    # The ten strong colours first, then their pale twins.
    return colormaps['tab20']((2 * label + label // 10) % 20)


def load_pixels(image: Image) -> np.ndarray:
    """(H, W, 3) in OpenCV's order, blue first."""
    return LoadImageAsLabelled()(image_record(image))['img']


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:] or 'png', dpi=110)
    print(f'Saved {path}')


def draw_grid(panels: Sequence[Panel], columns: int, font: str, title: str = '') -> Figure:
    if len(panels) > MOST_PANELS:
        raise InputError(f'A picture holds up to {MOST_PANELS} panels, not {len(panels)}.')
    rows = -(-len(panels) // columns)
    figure = Figure((PANEL_INCHES * columns, PANEL_INCHES * rows), layout='constrained')
    if title:
        figure.suptitle(title, parse_math=False)
    for index, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, index)
        axes.imshow(load_pixels(panel.image)[..., ::-1])
        axes.set_title(panel.title, fontsize=10, parse_math=False)
        axes.set_axis_off()
        for box in panel.boxes:
            x1, y1, x2, y2 = box.corners
            axes.add_patch(
                Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=box.colour, lw=1.5)
            )
            background = dict(facecolor=box.colour, edgecolor='none', pad=1, alpha=0.85)
            style: dict[str, Any] = dict(fontsize=7, va='top', bbox=background, parse_math=False)
            axes.text(x1, y1, box.caption, font=Path(font), in_layout=False, **style)
    return figure


def pseudo_label_panels(
    records: Iterable[Mapping[str, Any]], captions: Sequence[str], count: int, seed: int
) -> list[Panel]:
    """A random sample of a `PseudoLabelDataset`'s images on which the old model found something."""
    found = [
        record
        for record in records
        if record.get('dropped_instances') or any('score' in box for box in record['instances'])
    ]

    def drawn(box: Mapping[str, Any], colour: str) -> Box:
        name = captions[box['bbox_label']]
        if 'score' not in box:
            return Box(box['bbox'], name, TRUE_COLOUR)
        return Box(box['bbox'], f'{name} {box["score"]:.2f}', colour)

    return [
        Panel(
            record,
            Path(record['img_path']).name[:40],
            [drawn(box, KEPT_COLOUR) for box in record['instances']]
            + [drawn(box, DROPPED_COLOUR) for box in record['dropped_instances']],
        )
        for record in random.Random(seed).sample(found, min(count, len(found)))
    ]


def detection_boxes(found: Detections, captions: Sequence[str]) -> list[Box]:
    return [
        Box(corners, f'{captions[label]} {score:.2f}', class_colour(label))
        for corners, score, label in zip(*(column.tolist() for column in found), strict=True)
    ]


def picture_checkpoints(
    checkpoints: Mapping[str, str | Path], images: Sequence[Image], score_thr: float, out: Path
) -> None:
    """A column for each titled checkpoint and a row for each image. A class has one colour."""
    predictors = [Predictor(path, score_thr=score_thr) for path in checkpoints.values()]
    classes = ClassList.joined(each.classes for each in predictors)
    captions, font = captions_for(classes)
    columns = []
    for title, predictor in zip(checkpoints, predictors, strict=True):
        labels = torch.tensor(predictor.classes.positions_in(classes))
        panels = [Panel(image, title if row == 0 else '') for row, image in enumerate(images)]
        for panel, found in zip(panels, predictor.predict(images), strict=True):
            panel.boxes = detection_boxes(found._replace(labels=labels[found.labels]), captions)
        columns.append(panels)
    rows = zip(*columns, strict=True)
    save_figure(draw_grid([panel for row in rows for panel in row], len(columns), font), out)
