import torch
from mmengine.config import ConfigDict
from torch import Tensor, nn
from torch.nn import functional

from ..boxes import sides
from .boxes import box_grids, box_means


class BoxRefiner(nn.Module):
    """A small network that reads the map around a box, to judge its fit and to move it.

    Attributes:
        centre, basis: Project a cell's (D,) feature on the maps' principal components.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, width: int, numbers: ConfigDict) -> None:
        super().__init__()
        self.numbers = numbers
        components = min(numbers.components, width)
        self.register_buffer('centre', torch.zeros(width))
        self.register_buffer('basis', torch.zeros(width, components))
        inputs = 2 * numbers.likeness_points**2 + components * numbers.component_points**2 + 2
        self.layers = nn.Sequential(
            nn.Linear(inputs, numbers.hidden),
            nn.ReLU(),
            nn.Linear(numbers.hidden, numbers.hidden),
            nn.ReLU(),
            nn.Linear(numbers.hidden, 5),
        )

    def forward(self, features: Tensor, likeness: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, 4) moved boxes, and the (N,) log-probability that each one fitted its object.

        Args:
            likeness: (N, h, w) of each cell to each box's class.
        """
        numbers, cells, shape = self.numbers, features.flatten(1).T, features.shape[1:]
        resemblance = functional.normalize(box_means(features, boxes)) @ cells.T
        resemblance = numbers.resemblance_scale * (resemblance.unflatten(1, shape) - 0.5)
        likeness = torch.stack([likeness, resemblance], dim=1)
        components = (cells @ self.basis - self.centre @ self.basis).T.unflatten(1, shape)[None]
        described = (
            box_grids(likeness, boxes, numbers.likeness_points, numbers.likeness_reach),
            box_grids(components, boxes, numbers.component_points, numbers.component_reach),
            numbers.size_scale * (sides(boxes).clamp(min=numbers.smallest_side).log() + 1),
        )
        fit, shifts = self.layers(torch.cat(described, dim=1)).split([1, 4], dim=1)
        moves = sides(boxes).repeat(1, 2) * shifts * numbers.shift_unit * numbers.shift_trust
        return (boxes + moves).clamp(0, 1), functional.logsigmoid(fit[:, 0])
