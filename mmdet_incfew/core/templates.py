"""Class templates: the mean feature of a class's examples. They belong to no one head."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ClassTemplates(nn.Module):
    """One template a class, stored with the model. A class with no examples has none.

    Attributes:
        means: (C, D) templates.
        counts: (C,) how many examples each is the mean of.
    """

    starts_neutral = True
    means: Tensor
    counts: Tensor

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer('means', torch.zeros(num_classes, width))
        self.register_buffer('counts', torch.zeros(num_classes, dtype=torch.long))

    @torch.no_grad()
    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Replaces the templates of the classes in (N,) `labels`, from (N, D) features."""
        self.counts[labels] = 0
        self.add(features, labels)

    @torch.no_grad()
    def add(self, features: Tensor, labels: Tensor) -> None:
        """Takes more examples into the means."""
        members = functional.one_hot(labels, len(self.counts)).T
        sums = self.means * self.counts[:, None] + members.float() @ features.float()
        self.counts += members.sum(dim=1)
        self.means.copy_(sums / self.counts[:, None].clamp(min=1))

    def cosines(self, features: Tensor) -> Tensor:
        """(N, D) features to (N, C) cosines, which are 0 for a class without a template."""
        return functional.normalize(features.float()) @ functional.normalize(self.means).T

    def centred_cosines(self, features: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """(N, C) cosines as seen from `centre`, for templates of unit features.

        Returns them less what an unseen example of the class would get, and less the row's best.
        """
        offsets = self.means - centre
        lengths = offsets.norm(dim=1).clamp(min=1e-6)
        squares = (1 - 2 * self.means @ centre + centre @ centre).clamp(min=1e-6)
        typical = mean_product(lengths.square(), squares, self.counts) / lengths / squares.sqrt()
        cosines = (
            functional.normalize(functional.normalize(features) - centre) @ offsets.T / lengths
        )
        return cosines - typical.clamp(max=1), cosines - cosines.amax(dim=1, keepdim=True)

    def mixed(self, scores: Tensor, features: Tensor, alpha: float) -> Tensor:
        """alpha * score + (1 - alpha) * cosine, for (N, C) scores and (N, D) features."""
        return alpha * scores + (1 - alpha) * self.cosines(features)


def mean_product(squared_mean: Tensor, mean_square: Tensor, count: Tensor | int) -> Tensor:
    """The dot product to expect between two different vectors, from `count` of them.

    A vector's product with itself would flatter a few shots. One made-up pair, half alike, keeps
    the answer defined for a single shot.
    """
    pairs = (count * count * squared_mean - count * mean_square).clamp(min=0)
    return ((pairs + mean_square) / (count * (count - 1) + 2)).clamp(min=1e-8)
