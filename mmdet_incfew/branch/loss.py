"""What trains the head. A batch is handled whole, with its true boxes padded to one count."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from .boxes import centres, iou, pairwise_iou, sides, take
from .head import Glance, Head

PADDING, IGNORED = -1, -2  # Labels.
PLACES_A_BOX, IOU_POWER = 12, 4
SMALLEST_REACH = 0.6  # In places: a box that holds none still gets the nearest.
BOX_WEIGHT = 2.0
TRAINED_PEAKS, JITTERED_COPIES, JITTER = 40, 2, 0.15
MOVABLE_IOU = 0.35
WRONG_IOU, RIGHT_IOU = 0.3, 0.8  # The second look's target rises from 0 to 1 between these.


class Truth(NamedTuple):
    """(B, G, 4) boxes in shares of the image's sides, and (B, G) labels within the step."""

    boxes: Tensor
    labels: Tensor


def head_losses(head: Head, glance: Glance, truth: Truth) -> dict[str, Tensor]:
    return dict(
        loss_first=_first_loss(glance, truth), loss_second=_second_loss(head, glance, truth)
    )


def _first_loss(glance: Glance, truth: Truth) -> Tensor:
    logits, inside = glance.logits, _places_inside(truth.boxes, glance.fine.size(2))
    places, weights = _assign(glance, truth, inside)
    slots = places * logits.size(2) + truth.labels.relu()[..., None]
    targets = torch.zeros_like(logits).flatten(1)
    targets = targets.scatter_reduce(1, slots.flatten(1), weights.flatten(1), 'amax').view_as(
        logits
    )
    ignored = (inside & (truth.labels == IGNORED)[..., None]).any(dim=1) & ~targets.any(dim=2)
    boxes = take(glance.boxes, places.flatten(1)).unflatten(1, places.shape[1:])
    misses = generalized_box_iou_loss(boxes, truth.boxes[:, :, None].expand_as(boxes))
    return _total(logits, targets, ~ignored, misses, weights)


def _places_inside(boxes: Tensor, side: int) -> Tensor:
    """(B, G, side * side) flags."""
    ticks = (torch.arange(side, device=boxes.device) + 0.5) / side
    reach = (sides(boxes) / 2).clamp(min=SMALLEST_REACH / side)
    columns, rows = ((ticks - centres(boxes)[..., None]).abs() < reach[..., None]).unbind(dim=2)
    return (rows[..., None] & columns[:, :, None]).flatten(2)


@torch.no_grad()
def _assign(glance: Glance, truth: Truth, inside: Tensor) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment (Feng et al., 2021): each true box's best places and targets."""
    overlaps = pairwise_iou(truth.boxes, glance.boxes.mT.contiguous().mT)  # Far faster so.
    scores = take(glance.logits.sigmoid().sqrt().mT.contiguous(), truth.labels.relu())
    merits = (scores * overlaps**IOU_POWER + 1e-20) * inside
    merits, places = merits.topk(min(PLACES_A_BOX, merits.size(2)))
    taken = (merits > 0) & (truth.labels >= 0)[..., None]
    fits, flat = overlaps.gather(2, places) * taken, places.flatten(1)
    best_fits = torch.zeros_like(overlaps[:, 0]).scatter_reduce(1, flat, fits.flatten(1), 'amax')
    taken &= fits >= best_fits.gather(1, flat).view_as(fits)  # A place serves one box.
    merits = merits * taken
    shares = merits / merits.amax(dim=2, keepdim=True).clamp(min=1e-30)
    return places, shares * (fits * taken).amax(dim=2, keepdim=True)


def _second_loss(head: Head, glance: Glance, truth: Truth) -> Tensor:
    """On the first look's best boxes, and on jittered true ones."""
    with torch.no_grad():
        peaks, copies = glance.peaks(TRAINED_PEAKS), truth.boxes.repeat(1, JITTERED_COPIES, 1)
        copies += sides(copies).tile(2) * torch.randn_like(copies) * JITTER
        boxes = torch.cat([take(glance.boxes, peaks), copies], dim=1).clamp(0, 1)
        real = torch.cat([peaks, truth.labels.repeat(1, JITTERED_COPIES)], dim=1) >= 0
        overlaps = pairwise_iou(boxes, truth.boxes) * (truth.labels != PADDING)[:, None]
        overlaps, owners = overlaps.max(dim=2)
        goals, labels = take(truth.boxes, owners), truth.labels.gather(1, owners)
        real &= (labels != IGNORED) | (overlaps < WRONG_IOU)
        owned = (overlaps > 0) & (labels >= 0)
    logits, moved = head.look_again(glance, boxes)
    fits = ((iou(moved.detach(), goals) - WRONG_IOU) / (RIGHT_IOU - WRONG_IOU)).clamp(0, 1)
    targets = torch.zeros_like(logits).scatter(
        2, labels.relu()[..., None], (fits * owned)[..., None]
    )
    misses = generalized_box_iou_loss(moved, goals)
    return _total(logits, targets, real, misses, real & (overlaps > MOVABLE_IOU))


def _total(
    logits: Tensor, targets: Tensor, counts: Tensor, misses: Tensor, weights: Tensor
) -> Tensor:
    """The quality focal loss (Li et al., 2020) where it `counts`, and the weighted box loss."""
    errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction='none')
    errors = (errors * (logits.sigmoid() - targets).square()).sum(dim=2)
    total = (errors * counts).sum() + BOX_WEIGHT * (misses * weights).sum()
    return total / weights.sum().clamp(min=1)
