"""Input past these is refused at once. docs/data.md states them."""

from pathlib import Path

from .errors import InputError

MOST_PIXELS = 150_000_000
MOST_BOXES_AN_IMAGE = 5_000
MOST_TEXT_BYTES = 8_000_000_000


def too_many_pixels(path: str | Path) -> InputError:
    return InputError(
        f'{path} has over {MOST_PIXELS / 1e6:.0f} megapixels, which is the limit. '
        'Shrink it, or cut it into tiles.'
    )


def check_text_size(path: Path) -> None:
    if (size := path.stat().st_size) > MOST_TEXT_BYTES:
        raise InputError(
            f'{path} has {size / 1e9:.1f} GB, and the limit is {MOST_TEXT_BYTES / 1e9:.0f} GB.'
        )
