"""Boxes on an image's own pixels."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont

from ..core import ClassList
from ..core.detections import Detections
from .captions import captions_for
from .pictures import detection_boxes, load_pixels


class Painter:
    """Draws the boxes from a score of `lowest`."""

    def __init__(self, classes: ClassList, lowest: float) -> None:
        (self.captions, self.font_file), self.lowest = captions_for(classes), lowest

    def save(self, file: str, found: Detections, target: Path) -> None:
        image = self._painted(load_pixels(file), found)
        image.save(target, Image.registered_extensions().get(target.suffix.lower(), 'PNG'))

    def frame(self, pixels: np.ndarray, found: Detections) -> np.ndarray:
        """Takes and gives blue first."""
        return np.asarray(self._painted(pixels, found))[..., ::-1].copy()

    def _painted(self, pixels: np.ndarray, found: Detections) -> Image.Image:
        image = Image.fromarray(pixels[..., ::-1])
        size = max(max(image.size) // 50, 10)
        font, canvas = ImageFont.truetype(self.font_file, size), ImageDraw.Draw(image)
        boxes = detection_boxes(found.select(found.scores >= self.lowest), self.captions)
        for box in reversed(boxes):  # The best on top.
            colour, corner = to_hex(box.colour), (box.corners[0], box.corners[1])
            canvas.rectangle(box.corners, outline=colour, width=size // 6 + 1)
            canvas.rectangle(canvas.textbbox(corner, box.caption, font), fill=colour)
            canvas.text(corner, box.caption, fill='black', font=font)
        return image
