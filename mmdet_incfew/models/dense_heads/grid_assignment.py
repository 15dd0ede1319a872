"""What mmdet's `GridAssigner` gives, for a whole batch and with no wait for the device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from mmdet.models.task_modules import GridAssigner
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

from ...core.label_selection import has_area

IGNORED, BACKGROUND = -1, 0  # Any other match is a box's row plus one.
MOST_PAIRS = 2**24  # Of boxes and anchors at once. A more crowded batch goes in parts.


@dataclass
class Grid:
    """The anchors of all levels: (A, 4) corners, and (A, 1) the stride of each one's cell."""

    anchors: Tensor
    strides: Tensor

    def holds_centre(self, boxes: Tensor) -> Tensor:
        """(N, A): whether a box's centre lies in an anchor's cell."""
        centres, own = ((each[:, :2] + each[:, 2:]) * 0.5 for each in (boxes, self.anchors))
        return ((centres[:, None] / self.strides).floor() == (own / self.strides).floor()).all(2)


@dataclass
class BatchBoxes:
    """The (N, 4) boxes of several images in a row, and how many each image has."""

    corners: Tensor
    counts: Sequence[int]

    def parts(self, anchors: int) -> Iterator[tuple[int, Tensor, Tensor, int]]:
        """For each run of images: its first row, its boxes, their images in it, and its length."""
        first, images, length = 0, list[int](), 0
        for index, count in enumerate(self.counts):
            images += [length] * count
            length += 1
            following = self.counts[index + 1 : index + 2]
            if not following or (len(images) + following[0]) * anchors > MOST_PAIRS:
                corners = self.corners[first : first + len(images)]
                yield first, corners, corners.new_tensor(images, dtype=torch.long), length
                first, images, length = first + len(images), [], 0


def _by_image(values: Tensor, images: Tensor, count: int, empty: float) -> Tensor:
    """(N, A) values to the (count, A) largest of each image."""
    start = values.new_full((count, values.size(1)), empty)
    return start.scatter_reduce_(0, images[:, None].expand_as(values), values, 'amax')


def assign(rules: GridAssigner, grid: Grid, boxes: BatchBoxes) -> Tensor:
    """(images, A) matches. A box without area matches nothing."""
    parts = boxes.parts(len(grid.anchors))
    return torch.cat([_assign(rules, grid, *part) for part in parts])


def _assign(
    rules: GridAssigner, grid: Grid, first: int, boxes: Tensor, images: Tensor, count: int
) -> Tensor:
    if not len(boxes):
        return images.new_full((count, len(grid.anchors)), BACKGROUND)
    real = has_area(boxes)[:, None]
    overlaps = torch.where(real, rules.iou_calculator(boxes, grid.anchors), -1)
    best = _by_image(overlaps, images, count, -1)
    if isinstance(limits := rules.neg_iou_thr, tuple | list):
        clear = (best < 0) | ((best > limits[0]) & (best <= limits[1]))
    else:
        clear = best <= limits
    matches = torch.where(clear, BACKGROUND, IGNORED)

    # Only the cells that hold the centre of one of an image's boxes can match, any of them.
    responsible = _by_image((grid.holds_centre(boxes) & real).float(), images, count, 0) > 0
    overlaps = torch.where(responsible[images], overlaps, -1)
    rows = torch.arange(first + 1, first + 1 + len(boxes), device=boxes.device).float()[:, None]
    nearest = torch.where(overlaps == best[images], -rows, -torch.inf)  # The first among equals.
    nearest = -_by_image(nearest, images, count, -torch.inf)
    matches = torch.where(responsible & (best > rules.pos_iou_thr), nearest, matches)

    # Each box then takes its best anchors, and a later box wins.
    most, place = overlaps.max(dim=1, keepdim=True)
    places = torch.arange(overlaps.size(1), device=boxes.device)
    taken = overlaps == most if rules.gt_max_assign_all else places == place
    claims = _by_image(rows * (taken & (most > rules.min_pos_iou)), images, count, 0)
    return torch.where(claims > 0, claims, matches).long()


def share_inside(grid: Grid, boxes: BatchBoxes) -> Tensor:
    """(images, A): the largest share of each anchor that lies inside one of the image's boxes."""
    return torch.cat(
        [
            _by_image(bbox_overlaps(grid.anchors, corners, mode='iof').T, images, count, 0)
            for _, corners, images, count in boxes.parts(len(grid.anchors))
        ]
    )
