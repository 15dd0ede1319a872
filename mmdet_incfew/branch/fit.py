"""What a step fits to the user's images outside the training loop."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .boxes import around, box_means, cell_centres, pairwise_iou
from .evidence import EVIDENCE, FROM_HEAD
from .head import Head
from .loss import IGNORED, PADDING, Truth
from .selection import Finalists
from .step import Sight, Step

SAMPLED_CELLS, WHITENING = 30_000, 0.5
MIRROR_RIDGE = 300
BACKGROUND_GRID, BACKGROUND_PROPOSALS, BACKGROUND_IOU = 3, 30, 0.3
RIGHT_IOU, FIRST_PROPOSALS = 0.5, 20
# How far a user's weight may well be from the prior's. That of `outlier` stays: it guards against
# things that are in none of the user's images, which the held-back ones cannot show.
DOUBTS = dict(bias=1, first_look=0.5, second_look=0.5, cosine=3, margin=3, contrast=3, part=1)
# A logit. Images that were gathered for one class show few of the things that look like it.
# `benchmarks/steps.py` shows whether a score of 0.5 is then right half the time.
UNSEEN_THINGS = 1.4


class Example(NamedTuple):
    """One image or tile, as a batch of one.

    Attributes:
        at_home: (1, G) flags of the true boxes that no finer tile shows whole.
        roi_features: The base's (1, G, R), of the true boxes.
    """

    sight: Sight
    truth: Truth
    at_home: Tensor
    roi_features: Tensor | None


def fit_reduction(head: Head, maps: Sequence[Tensor]) -> None:
    """From a sample of (1, n, n, D) maps. Draws from torch's global generator."""
    count = -(-SAMPLED_CELLS // len(maps))
    rows = (each.flatten(0, 2) for each in maps)
    cells = torch.cat([each[torch.randperm(len(each))[:count]] for each in rows]).float()
    head.centre.copy_(cells.mean(dim=0))
    components = min(head.basis.size(1), len(cells))
    _, spreads, axes = torch.pca_lowrank(cells, components)
    spreads = (spreads / len(cells) ** 0.5).clamp(min=1e-4)
    scales = spreads**-WHITENING
    head.basis[:, :components] = axes * scales / (spreads * scales).square().mean().sqrt()


def fit_mirror(plain: Tensor, mirrored: Tensor) -> Tensor:
    """The matrix that makes a flipped (N, n, n, D) map like that of the mirrored image.

    A cell's feature also says on which side an edge is, so that flipping alone would mislead.
    """
    flipped, wanted = plain.flip(2).flatten(0, 2), mirrored.flatten(0, 2)
    given, wanted = torch.cat([flipped, wanted]), torch.cat([wanted, flipped])
    same = torch.eye(given.size(1), device=given.device)
    return same + torch.linalg.solve(
        given.T @ given + MIRROR_RIDGE * same, given.T @ (wanted - given)
    )


def add_to_templates(step: Step, example: Example) -> None:
    (maps, proposals), (boxes, labels), at_home, roi_features = example
    plain = (labels >= 0) & at_home
    if not plain.any():
        return
    others = around(cell_centres(BACKGROUND_GRID, maps.device), 0.5 / BACKGROUND_GRID)[None]
    if proposals:
        others = torch.cat([others, proposals.boxes[:, :BACKGROUND_PROPOSALS]], dim=1)
    clear = (pairwise_iou(others, boxes) < BACKGROUND_IOU).all(dim=2)
    maps = maps[..., : step.settings.look.template_width].float()
    own, others = (functional.normalize(box_means(maps, each), dim=2) for each in (boxes, others))
    step.templates.take_in(own[plain], labels[plain], others[clear])
    if step.imprints and proposals and roi_features is not None:
        own, others = (
            functional.normalize(each, dim=2) for each in (roi_features, proposals.roi_features)
        )
        step.imprints.take_in(own[plain], labels[plain], others[0])


def proposed(example: Example) -> list[bool]:
    """For each true box whether the base proposed it early. Empty if the base was not asked."""
    if not (proposals := example.sight.proposals):
        return []
    first = proposals.boxes[:, :FIRST_PROPOSALS]
    found = (pairwise_iou(example.truth.boxes, first) > RIGHT_IOU).any(dim=2)
    return found[(example.truth.labels >= 0) & example.at_home].tolist()


def verdicts(found: Finalists, truth: Truth) -> tuple[Tensor, Tensor]:
    """(B, K) flags: which finalists are right as AP has it, and which count at all."""
    overlaps = pairwise_iou(found.boxes, truth.boxes) * (truth.labels != PADDING)[:, None]
    best, owners = (overlaps * (found.labels[..., None] == truth.labels[:, None])).max(dim=2)
    claims = (
        functional.one_hot(owners, overlaps.size(2)) * (found.kept & (best > RIGHT_IOU))[..., None]
    )
    right = (claims * claims.cumsum(dim=1) == 1).any(dim=2)
    ignored = ((overlaps > RIGHT_IOU) & (truth.labels == IGNORED)[:, None]).any(dim=2)
    return right, found.kept & (right | ~ignored)


def fit_scoring(step: Step, held_back: Iterable[Example]) -> None:
    """Logistic regression around the prior, so that a score is the chance of being right."""
    doubts = step.scoring.new_tensor([DOUBTS.get(name, 0) for name in EVIDENCE])
    freedom, rows = (1 - step.scarcity)[:, None] * doubts, []
    with_box = []
    for sight, truth, *_ in held_back:
        with_box.append(bool((truth.labels >= 0).any()))
        found = step.finalists(step.candidates(sight))
        right, counts = verdicts(found, truth)
        counts &= found.sources == FROM_HEAD
        columns = (found.evidence * freedom[found.labels], step.logits(found), right)
        rows.append([column[counts].cpu().double() for column in columns])
    evidence, logits, right = map(torch.cat, zip(*rows, strict=True))

    def surprise(change: Tensor) -> Tensor:
        errors = functional.binary_cross_entropy_with_logits(
            logits + evidence @ change, right, reduction='sum'
        )
        return errors + change.square().sum() / 2

    change = minimum(surprise, evidence.new_zeros(len(EVIDENCE)))
    step.scoring[FROM_HEAD] += freedom * change.to(freedom)
    caution = UNSEEN_THINGS * fmean(with_box) / len(freedom) ** 0.5
    step.scoring[FROM_HEAD, :, EVIDENCE.index('bias')] -= caution * (1 - step.scarcity)


@torch.enable_grad()
def minimum(cost: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    values = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([values], max_iter=200, line_search_fn='strong_wolfe')

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (result := cost(values)).backward()
        return result.detach()

    optimizer.step(evaluate)
    return values.detach()
