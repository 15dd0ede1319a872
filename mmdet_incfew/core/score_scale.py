"""Puts calibrated scores back on the classifier's scale, and keeps their order."""

import torch
from torch import Tensor, nn
from torch.nn import functional

ALPHAS = 11  # From 0 to 1, so that `alpha` can change after training.
RANKS, RANKS_AN_OCTAVE = 64, 3


class ScoreScale(nn.Module):
    """The nth best mixed score of the training RoIs becomes their nth best classifier score.

    A cosine is high even for a poor box, so a threshold would otherwise let nearly all through.

    Attributes:
        ranked: (C, ALPHAS, RANKS) mixed scores, from the best down. All 0 for a class not fitted.
    """

    starts_neutral = True
    ranked: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.register_buffer('ranked', torch.zeros(num_classes, ALPHAS, RANKS))

    @property
    def fitted(self) -> Tensor:
        return self.ranked[:, -1, 0] > 0

    @torch.no_grad()
    def fit(self, scores: Tensor, cosines: Tensor, labels: Tensor) -> None:
        """For the classes in `labels`, from (N, C) scores and cosines of any RoIs."""
        ranks = (2 ** (torch.arange(RANKS) / RANKS_AN_OCTAVE) - 1).clamp(max=len(scores) - 1)
        for row, alpha in enumerate(torch.linspace(0, 1, ALPHAS).tolist()):
            mixed = cosines[:, labels].lerp(scores[:, labels], alpha).T
            self.ranked[labels, row] = _read(mixed.sort(descending=True).values, ranks)

    def forward(self, mixed: Tensor, alpha: float) -> Tensor:
        """(N, C) to the same."""
        ours = _read(self.ranked.transpose(1, 2), torch.tensor([alpha * (ALPHAS - 1)]))[..., 0]
        # From 0 up to 1, which both scales share.
        ours, theirs = (
            functional.pad(functional.pad(each.flip(1), (1, 0)), (0, 1), value=1).clamp(0, 1)
            for each in (ours, self.ranked[:, -1])
        )
        values = mixed.T.clamp(0, 1).contiguous()
        above = (ours[:, None] < values[..., None]).sum(dim=2)  # ONNX has no sorted search.
        above = above.clamp(1, RANKS + 1)
        low, high = ours.gather(1, above - 1), ours.gather(1, above)
        share = (values - low) / (high - low).clamp(min=1e-12)
        return theirs.gather(1, above - 1).lerp(theirs.gather(1, above), share).T


def _read(table: Tensor, places: Tensor) -> Tensor:
    """Along the last axis, between its entries."""
    places = places.to(table.device)
    below, above = table[..., places.floor().long()], table[..., places.ceil().long()]
    return below.lerp(above, places.frac())
