"""Generated pictures of shapes, for the demo, the tests and the GPU check."""

import json
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw


def _outline(corners: int, inner_radius: float = 1.0) -> np.ndarray:
    """A regular polygon, or a star if every second corner is drawn in."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.where(np.arange(corners) % 2, inner_radius, 1.0)
    return np.column_stack([radii * np.sin(angles), -radii * np.cos(angles)])


# Each class's outline, and the hue around which its colour varies.
SHAPES = {
    'circle': (_outline(32), 0),
    'square': (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]), 120),
    'triangle': (_outline(3), 240),
    'star': (_outline(10, 0.45), 60),
    'cross': (_outline(8, 0.35), 180),
    'diamond': (_outline(4), 300),
}
HUE_SPREAD = 45


def write_shapes(
    ann_file: Path,
    num_images: int,
    drawn: Sequence[str] = tuple(SHAPES),
    labelled: Sequence[str] | None = None,
    size: int = 128,
    seed: int = 0,
) -> None:
    """Writes a COCO file, and its images into a folder of the same name.

    Args:
        drawn: The shapes that appear, two to four an image.
        labelled: Those that get a box. Defaults to all that are drawn.
    """
    rng = random.Random(seed)
    labelled = list(labelled or drawn)
    folder = ann_file.with_suffix('')
    folder.mkdir(parents=True, exist_ok=True)
    images, boxes = [], []
    for image_id in range(num_images):
        image = Image.new('RGB', (size, size), tuple(rng.randint(170, 250) for _ in range(3)))
        for quarter in rng.sample(range(4), rng.randint(2, 4)):
            name = rng.choice(drawn)
            bbox = _draw_shape(image, name, quarter, rng)
            if name in labelled:
                boxes.append(dict(image_id=image_id, category_id=labelled.index(name), bbox=bbox))
        images.append(dict(id=image_id, file_name=f'{image_id:04}.jpg', width=size, height=size))
        image.save(folder / f'{image_id:04}.jpg', quality=90)
    annotations = [
        dict(box, id=i, area=np.prod(np.array(box['bbox'])[2:]).item(), iscrowd=0)
        for i, box in enumerate(boxes, start=1)
    ]
    categories = [dict(id=i, name=name) for i, name in enumerate(labelled)]
    content = dict(info={}, images=images, annotations=annotations, categories=categories)
    ann_file.write_text(json.dumps(content))


def _draw_shape(image: Image.Image, name: str, quarter: int, rng: random.Random) -> list[int]:
    outline, hue = SHAPES[name]
    cell = image.width // 2
    side = rng.randint(cell * 3 // 8, cell * 3 // 4)
    x, y = (cell * index + rng.randrange(cell - side) for index in divmod(quarter, 2))
    points = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0) * side + (x, y)
    hue = (hue + rng.randint(-HUE_SPREAD, HUE_SPREAD)) % 360
    colour = ImageColor.getrgb(f'hsl({hue}, 75%, {rng.randint(30, 50)}%)')
    ImageDraw.Draw(image).polygon(points.flatten().tolist(), fill=colour)
    return [x, y, side, side]
