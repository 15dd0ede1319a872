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
        members = functional.one_hot(labels, len(self.counts)).T
        counts = members.sum(dim=1)
        seen = counts > 0
        self.counts[seen] = counts[seen]
        self.means[seen] = members[seen].float() @ features.float() / counts[seen, None]

    def cosines(self, features: Tensor) -> Tensor:
        """(N, D) features to (N, C) cosines, which are 0 for a class without a template."""
        return functional.normalize(features.float()) @ functional.normalize(self.means).T

    def calibrate(self, scores: Tensor, features: Tensor, alpha: float, floor: float) -> Tensor:
        """alpha * score + (1 - alpha) * cosine, for the classes that have a template.

        Args:
            scores: (N, C). One below `floor` stays as it is.
            features: (N, D).
        """
        mixed = alpha * scores + (1 - alpha) * self.cosines(features)
        return torch.where((self.counts > 0) & (scores >= floor), mixed, scores)
