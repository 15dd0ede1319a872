"""Class names in a font that has their letters."""

import sys
from collections.abc import Iterator

from matplotlib import font_manager

from ..core import ClassList
from ..core.terminal import printable


def _fonts() -> Iterator[str]:
    yield font_manager.findfont('DejaVu Sans')
    # That one has a placeholder for every letter.
    installed = (
        font for font in font_manager.fontManager.ttflist if 'Last Resort' not in font.name
    )
    yield from (font.fname for font in sorted(installed, key=lambda font: abs(_weight(font) - 400)))


def _weight(font: font_manager.FontEntry) -> int:
    return font_manager.weight_dict.get(str(font.weight)) or int(font.weight)


def captions_for(classes: ClassList) -> tuple[list[str], str]:
    """What to write for each class, and in which font file. A number is the last resort."""
    best: tuple[list[bool], str] = [], ''
    for file in _fonts():
        try:
            letters = font_manager.get_font(file).get_charmap()
        except OSError, RuntimeError:  # Removed since matplotlib listed it.
            continue
        fits = [
            all(ord(letter) in letters for letter in f'{name} #0123456789.') for name in classes
        ]
        if not best[1] or sum(fits) > sum(best[0]):
            best = fits, file
        if all(fits):
            break
    fits, file = best
    captions = [name if fits[i] else f'#{i + 1}' for i, name in enumerate(classes)]
    if numbered := [f'{c} is {n}' for c, n in zip(captions, classes, strict=True) if c != n]:
        note = 'No installed font has the letters of some names, so the pictures number them: '
        print(printable(f'{note}{", ".join(numbered)}.'), file=sys.stderr)
    return captions, file
