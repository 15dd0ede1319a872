"""`detect`: a checkpoint's boxes for images and folders."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from matplotlib import font_manager
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.progress import track

from ..core import InputError
from ..core.files import replacing, write_text
from ..datasets.readers.annotations import image_size
from ..datasets.readers.folders import IMAGE_SUFFIXES, files_under
from ..inference import Predictor
from ..upstream.device_choice import using_device
from .pictures import Box, detection_boxes, load_pixels

Location = str | Path
DRAWN_SCORE = 0.3  # A model's own threshold is set for AP, and would bury the picture in boxes.


class Detection(TypedDict):
    image: str
    label: str
    score: float
    bbox: list[float]


def detect(
    checkpoint: Location,
    images: Location | Sequence[Location],
    *,
    out: Location | None = None,
    json_file: Location | None = None,
    score_thr: float | None = None,
    config: Location | None = None,
    device: str | None = None,
) -> list[Detection]:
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
        Every box, as [x1, y1, x2, y2] in the pixels of the image as it is displayed.

    Raises:
        InputError: On bad input.
    """
    if score_thr is not None and not 0 <= score_thr <= 1:
        raise InputError(f'The score threshold must be from 0 to 1, not {score_thr}.')
    files = _find_images([images] if isinstance(images, str | Path) else images)
    drawings = _drawing_paths(files, Path(out).expanduser()) if out else {}
    if json_file:
        _check_json_target(Path(json_file).expanduser())
    with using_device(device):
        predictor = Predictor(checkpoint, config, score_thr)
        console = Console(stderr=True)
        results = track(
            predictor.predict(files),
            'Detecting',
            len(files),
            console=console,
            disable=not console.is_terminal,
        )
        detections: list[Detection] = []
        for file, found in zip(files, results, strict=True):
            for box, score, label in zip(*(column.tolist() for column in found), strict=True):
                detections.append(
                    Detection(
                        image=str(file), label=predictor.classes[label], score=score, bbox=box
                    )
                )
            if out:
                shown = found.select(found.scores >= shown_score(score_thr))
                _draw(
                    file,
                    detection_boxes(shown, predictor.classes, predictor.classes),
                    drawings[file],
                )
    if json_file:
        write_text(Path(json_file).expanduser(), json.dumps(detections, ensure_ascii=False))
    return detections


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


def _find_images(locations: Sequence[Location]) -> list[Path]:
    files = []
    for path in (Path(location).expanduser() for location in locations):
        found = files_under(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
        if not found:
            raise InputError(f'{path} holds no images ({", ".join(IMAGE_SUFFIXES)}).')
        files += found
    for file in files:
        image_size(file)  # Names a file that is no image, before the model loads.
    return list(dict.fromkeys(files))


def _drawing_paths(files: list[Path], out: Path) -> dict[Path, Path]:
    """The images' own folders are mirrored, so that equal names do not collide."""
    absolute = [Path(os.path.abspath(file)) for file in files]
    root = os.path.commonpath([file.parent for file in absolute]) if files else ''
    drawings = [out / file.relative_to(root) for file in absolute]
    if {file.resolve() for file in files} & {drawing.resolve() for drawing in drawings}:
        raise InputError(f'Drawing into {out} would overwrite the images. Choose another folder.')
    if out.is_file():
        raise InputError(f'{out} is a file; the drawings need a folder.')
    return dict(zip(files, drawings, strict=True))


def _draw(file: Path, boxes: list[Box], target: Path) -> None:
    image = Image.fromarray(load_pixels(file)[..., ::-1])
    size = max(max(image.size) // 50, 10)
    font = ImageFont.truetype(font_manager.findfont('DejaVu Sans'), size)
    canvas = ImageDraw.Draw(image)
    for box in reversed(boxes):  # The best on top.
        colour, corner = to_hex(box.colour), (box.corners[0], box.corners[1])
        canvas.rectangle(box.corners, outline=colour, width=size // 6 + 1)
        canvas.rectangle(canvas.textbbox(corner, box.caption, font), fill=colour)
        canvas.text(corner, box.caption, fill='black', font=font)
    with replacing(target) as partial:
        image.save(partial, Image.registered_extensions().get(target.suffix.lower(), 'PNG'))
