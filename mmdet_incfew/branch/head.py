"""From a frozen map to boxes: a first look at every place, and a second at the best boxes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.precision import quickly
from .boxes import around, box_grids, box_means, cell_centres, centres, sides
from .settings import HeadShape

FIRST_LOGITS = (-5.0, -3.0)  # Of each look, before training.


class Glance(NamedTuple):
    """The first look, at P places: four in each cell. Boxes are in shares of the image's sides.

    Attributes:
        logits, boxes: (B, P, C) and (B, P, 4).
        coarse, fine: The (B, n, n, D) and (B, d, 2n, 2n) maps that the second look reads.
    """

    logits: Tensor
    boxes: Tensor
    coarse: Tensor
    fine: Tensor

    def peaks(self, count: int) -> Tensor:
        """(B, count) places, of which those that beat all their neighbours come first."""
        best = self.logits.amax(dim=2).sigmoid()
        near = functional.max_pool2d(best.unflatten(1, self.fine.shape[2:]), 3, 1, 1).flatten(1)
        return torch.where(best < near, best - 1, best).topk(min(count, best.size(1))).indices


class Head(nn.Module):
    """Attributes:
    centre, basis: Reduce a cell's features to partly whitened principal components.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, inputs: int, num_classes: int, shape: HeadShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.register_buffer('centre', torch.zeros(inputs))
        self.register_buffer('basis', torch.zeros(inputs, min(shape.components, inputs)))
        self.project = nn.Linear(self.basis.size(1), width)
        self.blocks = nn.Sequential(*(Block(width, kernel) for kernel in shape.kernels[:-1]))
        self.extent = ExtentAttention(width, shape.attention_width)
        self.last_block = nn.Sequential(Block(width, shape.kernels[-1]), nn.LayerNorm(width))
        self.first = Output(width, num_classes, FIRST_LOGITS[0], places=4)
        self.to_fine = nn.Linear(width, 4 * shape.fine_width)
        self.closer = nn.Sequential(
            nn.Linear(shape.fine_width * shape.points**2 + width + 2, shape.hidden),
            nn.ReLU(inplace=True),
            nn.Linear(shape.hidden, shape.hidden),
            nn.ReLU(inplace=True),
        )
        self.second = Output(shape.hidden, num_classes, FIRST_LOGITS[1], places=1)

    def reduce(self, maps: Tensor) -> Tensor:
        return maps @ self.basis - self.centre @ self.basis

    def forward(self, projected: Tensor) -> Glance:
        """Takes `project(reduce(maps))`, which training warps first."""
        features, middles, halves = self.extent(self.blocks(projected))
        features = self.last_block(features)
        outputs = _by_place(self.first(features))
        middles, halves = (_by_place(each.repeat(1, 1, 1, 4)) for each in (middles, halves))
        shifts, growth = (outputs[..., -4:] / 2).chunk(2, dim=2)
        boxes = around(middles + halves * shifts, halves * growth.clamp(max=2).exp())
        fine = _by_place(in_training_quickly(self.to_fine, features))
        fine = fine.unflatten(1, (2 * features.size(1), -1))
        return Glance(outputs[..., :-4], boxes, features, fine.permute(0, 3, 1, 2))

    def look_again(self, glance: Glance, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, C) logits for any (B, N, 4) boxes, and those boxes made tighter."""
        shape, cells = self.shape, glance.coarse.size(1)
        spans = sides(boxes).clamp(min=0.1 / cells)
        grids = box_grids(glance.fine, around(centres(boxes), spans / 2), shape.points, shape.reach)
        described = (
            grids.transpose(1, 2).flatten(2),
            2 * box_means(glance.coarse, boxes),
            (spans * cells / 5).log(),
        )
        outputs = self.second(in_training_quickly(self.closer, torch.cat(described, dim=2)))
        return outputs[..., :-4], boxes + shape.shift_unit * spans.tile(2) * outputs[..., -4:]


class Block(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width),
        )

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.mix(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return features + in_training_quickly(self.mlp, mixed)


class ExtentAttention(nn.Module):
    """Each cell attends to those that are like it and near it, which mostly are its object.

    The mean and spread of their places are a first box, and their mean feature is context.
    """

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        # With the places and a bias, keys and values get one width, as the fast kernels need.
        self.widths = [inner - 3, inner - 4, 1]
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(self.widths)))
        self.write = nn.Linear(inner, width)
        self.log_scales = nn.Parameter(torch.tensor([0.25, -0.4]))  # In fifths, to learn faster.

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, n, n, D) features to new ones, and the first boxes' centres and half sides."""
        cells = features.size(1)
        looks, values, sharpness = self.read(features.flatten(1, 2)).split(self.widths, dim=2)
        places = (cell_centres(cells, features.device) - 0.5).expand(features.size(0), -1, -1)
        likeness, nearness = (5 * self.log_scales).exp()
        keys = torch.cat(
            [functional.normalize(looks, dim=2) * likeness, places * cells * nearness], 2
        )
        # Up to a constant, a query's product with a key is then minus half their squared distance.
        bias = -keys.square().sum(dim=2, keepdim=True) / 2
        means = functional.scaled_dot_product_attention(
            (functional.pad(keys, (0, 1), value=1) * (sharpness / 2).exp())[:, None],
            torch.cat([keys, bias], dim=2)[:, None],
            torch.cat([values, places, places.square()], dim=2)[:, None],
            scale=1.0,
        )[:, 0]
        context, middles, squares = means.split([self.widths[1], 2, 2], dim=2)
        # Evenly filled, a box has a variance of a third of its half side squared.
        halves = (3 * (squares - middles.square()).relu() + (0.5 / cells) ** 2).sqrt()
        found = torch.cat([context, (middles - places) / halves, (halves * cells / 3).log()], 2)
        middles, halves = (each.unflatten(1, (cells, cells)) for each in (middles + 0.5, halves))
        return features + self.write(found).view_as(features), middles, halves


class Output(nn.Module):
    """Class logits and four box values for each place. Its weight is no matrix, to escape Muon."""

    def __init__(self, width: int, num_classes: int, logit: float, places: int) -> None:
        super().__init__()
        bound = 0.1 / math.sqrt(width)
        self.weight = nn.Parameter(
            torch.empty(places, num_classes + 4, width).uniform_(-bound, bound)
        )
        self.bias = nn.Parameter(torch.tensor([logit] * num_classes + [0.0] * 4).repeat(places))

    def forward(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.weight.flatten(0, 1), self.bias)


def in_training_quickly(layers: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    """Detections do not depend on whether a machine has bfloat16."""
    with quickly(features, torch.is_grad_enabled()):
        return layers(features).float()


def _by_place(by_cell: Tensor) -> Tensor:
    """(B, n, n, 4 * D) to (B, 2n * 2n, D), row by row."""
    return by_cell.unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(1, 4)
