"""A small network that reads the map around a box, to judge its fit and to move it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from .box_pooling import box_grids, box_means, box_sides, enlarged

COMPONENTS, COMPONENT_POINTS, COMPONENT_REACH = 32, 4, 1.3
LIKENESS_POINTS, LIKENESS_REACH = 8, 1.6
HIDDEN = 96
TRIAL_BOXES, MOST_TRIALS_A_BOX, JITTER = 30_000, 100, 0.45
ITERATIONS, BATCH, RATE = 1000, 256, 3e-3
SHIFT_UNIT = 0.2  # Of a box's side.
SHIFT_TRUST = 0.7  # Real candidates are nearer to their objects than the jittered boxes are.
SMALLEST_SIDE = 0.005


class Scene(NamedTuple):
    """An image's (D, h, w) map, its (C, h, w) likeness to each class, and its true boxes."""

    features: Tensor
    likeness: Tensor
    boxes: Tensor
    labels: Tensor

    def mirrored(self) -> Scene:
        x1, y1, x2, y2 = self.boxes.unbind(dim=1)
        boxes = torch.stack([1 - x2, y1, 1 - x1, y2], dim=1)
        return Scene(self.features.flip(2), self.likeness.flip(2), boxes, self.labels)


class BoxRefiner(nn.Module):
    """Learns from jittered true boxes alone, so it needs no detector. All classes share it.

    Attributes:
        centre, basis: Project a cell's (D,) feature on the maps' principal components.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        components = min(COMPONENTS, width)
        self.register_buffer('centre', torch.zeros(width))
        self.register_buffer('basis', torch.zeros(width, components))
        inputs = 2 * LIKENESS_POINTS**2 + components * COMPONENT_POINTS**2 + 2
        self.layers = nn.Sequential(
            nn.Linear(inputs, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, 5),
        )

    def forward(self, candidates: Scene) -> tuple[Tensor, Tensor]:
        """The (N, 4) moved boxes, and the (N,) log-probability that each one fitted its object."""
        fit, shifts = self.layers(self._describe(candidates)).split([1, 4], dim=1)
        moved = candidates.boxes + box_sides(candidates.boxes) * shifts * SHIFT_UNIT * SHIFT_TRUST
        return moved.clamp(0, 1), functional.logsigmoid(fit[:, 0])

    def _describe(self, scene: Scene) -> Tensor:
        cells, shape, boxes = (
            scene.features.float().flatten(1).T,
            scene.features.shape[1:],
            scene.boxes,
        )
        # An object's cells resemble each other, which shows its outline whatever its class.
        own = functional.normalize(box_means(scene.features.float(), boxes)) @ cells.T
        likeness = torch.stack([scene.likeness[scene.labels], 3 * own.unflatten(1, shape) - 1.5], 1)
        components = (cells @ self.basis - self.centre @ self.basis).T.unflatten(1, shape)[None]
        parts = (
            box_grids(likeness, enlarged(boxes, LIKENESS_REACH), LIKENESS_POINTS),
            box_grids(components, enlarged(boxes, COMPONENT_REACH), COMPONENT_POINTS),
            0.3 * (box_sides(boxes)[:, :2].clamp(min=SMALLEST_SIDE).log() + 1),
        )
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    @torch.no_grad()
    def fit(self, scenes: Sequence[Scene]) -> None:
        """Every scene must have a box. Draws from torch's global generator."""
        self._find_components(scenes)
        trials = TRIAL_BOXES // sum(len(scene.boxes) for scene in scenes)
        trials = min(max(trials, 2), MOST_TRIALS_A_BOX) // 2
        rows = [row for scene in scenes for row in self._jittered(scene, trials)]
        inputs, overlaps, shifts = (torch.cat(column) for column in zip(*rows, strict=True))
        self._learn(inputs, overlaps, shifts)

    def _find_components(self, scenes: Sequence[Scene]) -> None:
        sample = scenes[:: max(len(scenes) // 100, 1)]
        cells = torch.cat([scene.features.flatten(1).T for scene in sample]).float()
        variances, axes = torch.linalg.eigh(torch.cov(cells.T, correction=0))
        count = self.basis.size(1)
        self.centre.copy_(cells.mean(dim=0))
        self.basis.copy_(0.3 * axes[:, -count:] / variances[-count:].clamp(min=1e-6).sqrt())

    def _jittered(self, scene: Scene, trials: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For the scene and its mirror image: inputs, IoUs and the shifts to the true boxes."""
        for view in (scene, scene.mirrored()):
            true, labels = view.boxes.repeat(trials, 1), view.labels.repeat(trials)
            noise = torch.randn_like(true) * torch.rand_like(true[:, :1]) * JITTER
            low, high = (true + box_sides(true) * noise).clamp(0, 1).split(2, dim=1)
            boxes = torch.cat([low, high.maximum(low + SMALLEST_SIDE)], dim=1)
            same_class = labels[:, None] == view.labels
            overlaps, nearest = (box_iou(boxes, view.boxes) * same_class).max(dim=1)
            inputs = self._describe(view._replace(boxes=boxes, labels=labels))
            yield inputs, overlaps, (view.boxes[nearest] - boxes) / box_sides(boxes)

    @torch.enable_grad()
    def _learn(self, inputs: Tensor, overlaps: Tensor, shifts: Tensor) -> None:
        fits = ((overlaps - 0.3) / 0.4).clamp(0, 1)  # One half at an IoU of 0.5.
        optimizer = torch.optim.AdamW(self.layers.requires_grad_().parameters(), weight_decay=0.1)
        iterations = min(ITERATIONS, max(len(inputs) // 8, 100))
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=iterations)
        for rows in torch.randint(len(inputs), (iterations, BATCH), device=inputs.device):
            fit, shift = self.layers(inputs[rows]).split([1, 4], dim=1)
            misses = (shift * SHIFT_UNIT - shifts[rows]).abs().mean(dim=1) * (fits[rows] > 0)
            loss = functional.binary_cross_entropy_with_logits(fit[:, 0], fits[rows])
            (loss + 3 * misses.mean()).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        self.layers.requires_grad_(False)
