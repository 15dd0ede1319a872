"""Video files, a frame at a time. Frames are (H, W, 3) bytes, blue first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from .errors import InputError

WRITABLE = ('.mp4', '.m4v', '.mov', '.avi', '.mkv')
VIDEOS = (*WRITABLE, '.webm', '.mpg', '.mpeg', '.wmv', '.mts', '.3gp')
USUAL_RATE = 25


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEOS)


@contextmanager
def _opened(path: str) -> Iterator[cv2.VideoCapture]:
    # Absolute, so that FFmpeg cannot take the start of a name for a protocol.
    capture = cv2.VideoCapture(str(Path(path).absolute()), cv2.CAP_FFMPEG)
    try:
        yield capture
    finally:
        capture.release()


def count_frames(path: str) -> int:
    """As its header has it. Raises an `InputError` if there is not even one."""
    with _opened(path) as capture:
        if not capture.read()[0]:
            raise InputError(f'The video {path} is damaged, or in a format that we cannot read.')
        return max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)


def frames_of(path: str) -> Iterator[np.ndarray]:
    with _opened(path) as capture:
        while (frame := capture.read()[1]) is not None:
            yield frame


@contextmanager
def writing_video(path: Path, like: str) -> Iterator[Callable[[np.ndarray], object]]:
    """Yields what takes each frame, of the size and at the rate of the video `like`."""
    with _opened(like) as capture:
        rate, (height, width) = capture.get(cv2.CAP_PROP_FPS), capture.read()[1].shape[:2]
    codec, rate = cv2.VideoWriter.fourcc(*'mp4v'), rate if 0 < rate < 1000 else USUAL_RATE
    writer = cv2.VideoWriter(str(path.absolute()), codec, rate, (width, height))
    try:
        if not writer.isOpened():
            raise InputError(f'Cannot write a video into {path.parent}.')
        yield writer.write
    finally:
        writer.release()
