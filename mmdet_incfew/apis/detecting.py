"""`detect`: a checkpoint's boxes for images and folders."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TypedDict

from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.progress import track

from ..core import InputError
from ..core.files import write_text
from ..core.owned_folder import OwnedFolder
from ..core.terminal import printable
from ..datasets.readers.inventory import find_images
from ..inference import Detections, Predictor
from ..upstream.device_choice import using_device
from ..upstream.global_state import callers_state_kept
from .captions import captions_for
from .pictures import Box, detection_boxes, load_pixels

Location = str | Path
DRAWN_SCORE = 0.3  # A model's own threshold is set for AP, and would bury the picture in boxes.


class Detection(TypedDict):
    image: str
    label: str
    score: float
    bbox: list[float]


class DetectionList(list[Detection]):
    """`skipped` has each image that could not be read, with the reason."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: dict[str, str] = {}

    def skip(self, image: str, reason: object) -> None:
        self.skipped[image] = str(reason)
        print(printable(f'Skipped: {reason}'), file=sys.stderr)


def detect(
    checkpoint: Location,
    images: Location | Sequence[Location],
    *,
    out: Location | None = None,
    json_file: Location | None = None,
    score_thr: float | None = None,
    config: Location | None = None,
    device: str | None = None,
) -> DetectionList:
    """Runs any mmdet detector on images.

    Args:
        checkpoint: An mmdet checkpoint, or a result of `add_classes`.
        images: Image files, and folders to search at any depth.
        out: A folder to draw the boxes into. Without `score_thr`, those from 0.3 up are drawn.
        json_file: Where to write the returned list.
        score_thr: Replaces the model's own threshold.
        config: The checkpoint's mmdet config, if it holds none.
        device: 'cpu', 'cuda' or 'cuda:N'. Defaults to the GPU, if there is one.

    Returns:
        Every box, as [x1, y1, x2, y2] in the pixels of the image as it is displayed. An image that
        cannot be read is named on stderr and in the list's `skipped`.

    Raises:
        InputError: On bad input, or if no image can be read.
    """
    if score_thr is not None and not 0 <= score_thr <= 1:
        raise InputError(f'The score threshold must be from 0 to 1, not {score_thr}.')
    files, faults = find_images([images] if isinstance(images, str | Path) else images)
    folder = OwnedFolder(out) if out else None
    with folder.writing() if folder else nullcontext(), using_device(device), callers_state_kept():
        if json_file:
            _check_json_target(Path(json_file).expanduser())
        drawings = _drawing_paths(files, folder) if folder else {}
        predictor, detections = Predictor(checkpoint, config, score_thr), DetectionList()
        for file, reason in faults.items():
            detections.skip(file, reason)
        captions, font = captions_for(predictor.classes) if folder else ([], '')
        for file, found in _results(predictor, files, detections):
            for box, score, label in zip(*(column.tolist() for column in found), strict=True):
                name = predictor.classes[label]
                detections.append(Detection(image=file, label=name, score=score, bbox=box))
            if folder:
                shown = found.select(found.scores >= shown_score(score_thr))
                with folder.replacing(drawings[file]) as partial:
                    _draw(file, detection_boxes(shown, captions), font, partial)
    if files and detections.skipped.keys() >= set(files):
        raise InputError(f'No image could be read. {detections.skipped[files[0]]}')
    if json_file:
        write_text(Path(json_file).expanduser(), json.dumps(detections, ensure_ascii=False))
    return detections


def _results(
    predictor: Predictor, files: list[str], detections: DetectionList
) -> Iterator[tuple[str, Detections]]:
    console = Console(stderr=True)
    results = predictor.predict(files, detections.skip)
    # Loading runs ahead, so the faults before an image are known by the time of its result.
    read = (file for file in files if file not in detections.skipped)
    for found in track(
        results, 'Detecting', len(files), console=console, disable=not console.is_terminal
    ):
        yield next(read), found


def shown_score(score_thr: float | None) -> float:
    return DRAWN_SCORE if score_thr is None else score_thr


def _check_json_target(file: Path) -> None:
    """Only an earlier list of detections may be replaced: the name could be that of some labels."""
    if not file.is_file() and not file.is_dir():
        return
    try:
        earlier = json.loads(file.read_bytes())
        ours = isinstance(earlier, list) and all(
            set(box) == set(Detection.__annotations__) for box in earlier
        )
    except OSError, ValueError, TypeError:
        ours = file.is_file() and not file.stat().st_size
    if not ours:
        raise InputError(f'{file} exists and is not a list of detections. Choose another name.')


def _drawing_paths(files: list[str], folder: OwnedFolder) -> dict[str, Path]:
    """The images' own folders are mirrored, so that equal names do not collide."""
    absolute = [Path(os.path.abspath(file)) for file in files]
    root = os.path.commonpath([file.parent for file in absolute]) if files else ''
    drawings = [folder.path / file.relative_to(root) for file in absolute]
    if {file.resolve() for file in absolute} & {drawing.resolve() for drawing in drawings}:
        raise InputError(
            f'Drawing into {folder.path} would overwrite the images. Choose another folder.'
        )
    folder.check_free(drawings)
    return dict(zip(files, drawings, strict=True))


def _draw(file: str, boxes: list[Box], font_file: str, target: Path) -> None:
    image = Image.fromarray(load_pixels(file)[..., ::-1])
    size = max(max(image.size) // 50, 10)
    font = ImageFont.truetype(font_file, size)
    canvas = ImageDraw.Draw(image)
    for box in reversed(boxes):  # The best on top.
        colour, corner = to_hex(box.colour), (box.corners[0], box.corners[1])
        canvas.rectangle(box.corners, outline=colour, width=size // 6 + 1)
        canvas.rectangle(canvas.textbbox(corner, box.caption, font), fill=colour)
        canvas.text(corner, box.caption, fill='black', font=font)
    image.save(target, Image.registered_extensions().get(target.suffix.lower(), 'PNG'))
