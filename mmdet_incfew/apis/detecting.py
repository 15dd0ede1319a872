"""`detect`: a checkpoint's boxes for images, folders and videos."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import NotRequired, TypedDict

from rich.console import Console
from rich.progress import track

from ..core import InputError
from ..core.errors import check_choice
from ..core.files import replacing
from ..core.owned_folder import OwnedFolder
from ..core.terminal import printable
from ..core.videos import WRITABLE, count_frames, frames_of, is_video, writing_video
from ..datasets.readers.inventory import find_images
from ..datasets.writers import WRITERS
from ..inference import Detections, Predictor
from ..inference.predictor import check_threshold
from ..report.outcomes import CONFIDENT
from ..report.painting import Painter
from . import labelling
from .commands import Location, running

Result = tuple[str, int | None, Detections]  # With the frame's number, in a video.


class Detection(TypedDict):
    image: str
    label: str
    score: float
    bbox: list[float]
    frame: NotRequired[int]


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
    labels: str | None = None,
    each: Callable[[Detection], object] | None = None,
    config: Location | None = None,
    device: str | None = None,
) -> DetectionList:
    """Runs any mmdet detector on images and videos.

    Args:
        checkpoint: An mmdet checkpoint, or a result of `add_classes`.
        images: Image and video files, and folders to search for images at any depth.
        out: A folder to draw the boxes into. Without `score_thr`, those from 0.3 up are drawn.
        json_file: Where to write the returned list.
        score_thr: Replaces the model's own threshold.
        labels: 'coco', 'yolo' or 'voc': `out` gets those boxes as labels, in place of drawings.
        each: Is given each box in place of the list, so that memory does not grow with a video.
        config: The checkpoint's mmdet config, if it holds none.
        device: 'cpu', 'cuda' or 'cuda:N'. Defaults to the GPU, if there is one.

    Returns:
        Every box, as [x1, y1, x2, y2] in the pixels of the image as it is displayed. An image that
        cannot be read is named on stderr and in the list's `skipped`.

    Raises:
        InputError: On bad input, or if no image can be read.
    """
    check_threshold(score_thr)
    files, faults = find_images([images] if isinstance(images, str | Path) else images)
    _check_labelling(labels, out, files)
    folder, detections = OwnedFolder(out) if out else None, DetectionList()
    with running(folder, device), _json_list(json_file) as add_to_json:
        if folder and labels:
            labelling.check_empty(folder)
        drawings = _drawing_paths(files, folder) if folder and not labels else {}
        predictor = Predictor(checkpoint, config, score_thr)
        for file, reason in faults.items():
            detections.skip(file, reason)
        results = _results(predictor, files, detections)
        if folder and drawings:
            painter = Painter(predictor.classes, shown_score(score_thr))
            results = _drawn(results, painter, folder, drawings)
        to_label = {}
        for file, frame, found in results:
            for box, score, label in zip(*(column.tolist() for column in found), strict=True):
                one = Detection(image=file, label=predictor.classes[label], score=score, bbox=box)
                if frame is not None:
                    one['frame'] = frame
                add_to_json(one)
                (each or detections.append)(one)
            if labels:
                to_label[file] = found.select(found.scores >= shown_score(score_thr))
        if files and detections.skipped.keys() >= set(files):
            raise InputError(f'No image could be read. {detections.skipped[files[0]]}')
        if folder and labels:
            labelling.write_labels(folder, labels, to_label, predictor.classes)
    return detections


def _check_labelling(labels: str | None, out: Location | None, files: list[str]) -> None:
    if not labels:
        return
    check_choice('label format', labels, WRITERS)
    if not out:
        raise InputError('--labels needs a folder to write into: give --out.')
    if video := next(filter(is_video, files), None):
        raise InputError(f'--labels takes images, and {video} is a video.')


def _results(predictor: Predictor, files: list[str], skipping: DetectionList) -> Iterator[Result]:
    """The images' first, and then each video's."""
    images, lengths = [file for file in files if not is_video(file)], {}
    for video in filter(is_video, files):
        try:
            lengths[video] = count_frames(video)
        except InputError as fault:
            skipping.skip(video, fault)
    # Loading runs ahead, so the faults before an image are known by the time of its result.
    read = (file for file in images if file not in skipping.skipped)
    results: Iterable[Result] = chain(
        ((next(read), None, found) for found in predictor.predict(images, skipping.skip)),
        (
            (video, frame, found)
            for video in lengths
            for frame, found in enumerate(predictor.predict(frames_of(video)))
        ),
    )
    console, total = Console(stderr=True), len(images) + sum(lengths.values())
    yield from track(results, 'Detecting', total, console=console, disable=not console.is_terminal)


def _drawn(
    results: Iterable[Result], painter: Painter, folder: OwnedFolder, drawings: dict[str, Path]
) -> Iterator[Result]:
    with ExitStack() as video:
        for file, frame, found in results:
            if frame is None:
                with folder.replacing(drawings[file]) as partial:
                    painter.save(file, found, partial)
            else:
                if frame == 0:
                    video.close()
                    partial = video.enter_context(folder.replacing(drawings[file]))
                    write = video.enter_context(writing_video(partial, like=file))
                    frames = frames_of(file)  # Again, since the model's are a batch ahead.
                write(painter.frame(next(frames), found))
            yield file, frame, found


def shown_score(score_thr: float | None) -> float:
    """A model's own threshold is set for AP, and would bury a picture in boxes."""
    return CONFIDENT if score_thr is None else score_thr


@contextmanager
def _json_list(file: Location | None) -> Iterator[Callable[[Detection], object]]:
    """Yields what adds a box. The file takes its place only if the block succeeds."""
    if not file:
        yield lambda _: None
        return
    _check_json_target(target := Path(file).expanduser())
    with replacing(target) as partial, partial.open('w', -1, 'utf-8', 'backslashreplace') as text:
        commas = chain([''], repeat(', '))
        text.write('[')
        yield lambda box: text.write(next(commas) + json.dumps(box, ensure_ascii=False))
        text.write(']')


def _check_json_target(file: Path) -> None:
    """Only an earlier list of detections may be replaced: the name could be that of some labels."""
    if not file.is_file() and not file.is_dir():
        return
    try:
        earlier = json.loads(file.read_bytes())
        ours = isinstance(earlier, list) and all(
            set(box) - {'frame'} == Detection.__required_keys__ for box in earlier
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
    drawings = [
        Path(f'{each}.mp4') if is_video(each.name) and each.suffix.lower() not in WRITABLE else each
        for each in drawings
    ]
    if {file.resolve() for file in absolute} & {drawing.resolve() for drawing in drawings}:
        raise InputError(
            f'Drawing into {folder.path} would overwrite the images. Choose another folder.'
        )
    folder.check_free(drawings)
    return dict(zip(files, drawings, strict=True))
