"""Drawing exactly K boxes of a class."""

import random
from collections.abc import Mapping, Sequence

from .errors import InputError


def draw_shots[Box](
    boxes_by_image: Mapping[str, Sequence[Box]], shots: int, seed: str
) -> list[Box]:
    """Up to `shots` boxes, whatever the order of `boxes_by_image`.

    Images whose boxes all fit come first: a box left unlabelled would teach that its class is
    background.
    """
    rng = random.Random(seed)
    images = sorted(boxes_by_image)
    rng.shuffle(images)
    drawn: list[Box] = []
    too_full = []
    for image in images:
        boxes = boxes_by_image[image]
        if len(drawn) + len(boxes) <= shots:
            drawn += boxes
        else:
            too_full.append(boxes)
    if too_full:
        drawn += rng.sample(list(too_full[0]), shots - len(drawn))
    return drawn


def too_few_boxes(counts: Mapping[str, int], shots: int, of_what: str = '') -> None:
    """Raises an `InputError` that names each class with fewer than `shots` boxes."""
    if short := [f'{name} has {count}' for name, count in counts.items() if count < shots]:
        raise InputError(f'Too few boxes for {shots} shots{of_what}: {", ".join(short)}.')
