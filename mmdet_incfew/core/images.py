"""Image files: their headers and their pixels. Everything that opens one comes through here."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from .errors import InputError
from .limits import MOST_PIXELS, too_many_pixels

Location = str | Path
READABLE = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.bmp', '.webp', '.avif', '.gif'),
    *('.tif', '.tiff', '.jp2', '.pbm', '.pgm', '.ppm', '.pnm'),
)
UNREADABLE = (
    '.heic',
    '.heif',
    '.jxl',
    '.dcm',
    '.dng',
    '.cr2',
    '.cr3',
    '.nef',
    '.arw',
    '.psd',
    '.tga',
)
QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.
# EXIF's entry for any orientation but the plain one, in either byte order.
TURNED = re.compile(rb'\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]')
HEAD_BYTES = 4096
JPEG_START, JPEG_SCAN, JPEG_END = b'\xff\xd8', b'\xff\xda', b'\xff\xd9'
JPEG_BLOCK, JPEG_FILL = 16, 128  # The decoder makes whole blocks grey where it has no data.
SENSOR_BITS = (8, 10, 12, 14, 16)
STRAY_SHARE = 0.001  # Of the pixels, which may be hot or dead.
NARROW_RANGE = 1 / 16  # A thermal camera uses less of its range than this, and is stretched.


def damaged(path: Location) -> InputError:
    return InputError(f'The image {path} is missing or damaged.')


@contextmanager
def opened_image(path: Location) -> Iterator[Image.Image]:
    if str(path).lower().endswith(UNREADABLE):
        raise InputError(f'The image {path} is in a format that we cannot read. Save it as JPEG.')
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_many_pixels(path)
            yield image
    except Image.DecompressionBombError:
        raise too_many_pixels(path) from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's words for a broken file.
        raise damaged(path) from error


def stored_size(path: Location) -> tuple[int, int, int]:
    """The stored pixels' width and height, and their EXIF orientation."""
    with opened_image(path) as image:
        # A PNG's own method would decode the pixels, to look behind them.
        exif = Image.Image.getexif(image)
        return *image.size, exif.get(ExifTags.Base.Orientation, 1)


def displayed_size(path: Location) -> tuple[int, int]:
    width, height, orientation = stored_size(path)
    return (height, width) if orientation in QUARTER_TURNS else (width, height)


def may_be_turned(path: Location) -> bool:
    """Ten times as quick as reading the header, for sets of a hundred thousand photos."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, 'O_BINARY', 0))
        try:
            head = os.read(descriptor, HEAD_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return (b'MM\0*' in head or b'II*\0' in head) and bool(TURNED.search(head))


def ends_early(path: Location) -> bool:
    """Whether this is a JPEG that stops before its end mark."""
    with open(path, 'rb') as file:
        if file.read(len(JPEG_START)) != JPEG_START:
            return False
        file.seek(-len(JPEG_END), os.SEEK_END)
        if file.read() == JPEG_END:
            return False
        file.seek(0)
        content = file.read()  # Some phones store more after the mark.
    return content.rfind(JPEG_END) < content.rfind(JPEG_SCAN)


def read_pixels(path: Location, as_stored: bool = False) -> np.ndarray:
    """(H, W, 3) bytes, blue first: as the image is displayed, or without its EXIF turn."""
    with opened_image(path) as image:
        if image.format == 'AVIF' or image.mode in ('F', 'I'):  # OpenCV misses a turn, or fails.
            return from_pillow(image, as_stored)
        content = Path(path).read_bytes()
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | as_stored * cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None and content.startswith(JPEG_START):
        return _nearly_whole(path, content, as_stored)
    if pixels is None:
        raise damaged(path)
    return _in_8_bits(pixels)


def _nearly_whole(path: Location, jpeg: bytes, as_stored: bool) -> np.ndarray:
    """A JPEG that has lost its end, if all but the last row of blocks is there."""
    try:
        image = Image.open(BytesIO(jpeg + JPEG_END)).convert('RGB')
    except (OSError, SyntaxError) as error:
        raise damaged(path) from error
    last_row = (image.height - 1) // JPEG_BLOCK * JPEG_BLOCK
    if (np.asarray(image)[max(last_row - JPEG_BLOCK, 0) : last_row, -4:] == JPEG_FILL).all():
        raise damaged(path)
    return from_pillow(image, as_stored)


def from_pillow(image: Image.Image, as_stored: bool = False) -> np.ndarray:
    image = image if as_stored else ImageOps.exif_transpose(image)
    if image.mode.startswith(('F', 'I')):
        image = Image.fromarray(_in_8_bits(np.asarray(image)))
    return np.asarray(image.convert('RGB'))[..., ::-1].copy()


def _in_8_bits(pixels: np.ndarray) -> np.ndarray:
    """A camera of 10 to 14 bits stores them in 16, and only the values tell."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    lowest, highest = map(float, np.quantile(pixels[::2, ::2], [STRAY_SHARE, 1 - STRAY_SHARE]))
    if pixels.dtype.kind == 'f' and 0 <= lowest <= highest <= 1:
        return (255 * pixels.clip(0, 1)).round().astype(np.uint8)
    full = next((2**bits for bits in SENSOR_BITS if 0 <= lowest <= highest < 2**bits), None)
    if full and not 0 < highest - lowest < full * NARROW_RANGE:
        return (pixels * (256 / full)).clip(0, 255).astype(np.uint8)
    return ((pixels - lowest) * (255 / max(highest - lowest, 1e-30))).clip(0, 255).astype(np.uint8)
