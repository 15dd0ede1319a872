import torch
from torch import Tensor, nn

from .templates import ClassTemplates

BRANCH_SHOTS = 5


class FewShots(nn.Module):
    """The part of a verifier that only classes with few examples need.

    Attributes:
        scarcity: (C,) how far each class is one of those. The base proposes boxes for them.
        centre: The background that cosines are centred on. Steps may share theirs.
        imprinted: Templates in the base's RoI head, and `roi_background` their centre.
    """

    starts_neutral = True
    scarcity: Tensor
    centre: Tensor
    roi_background: Tensor

    def __init__(self, num_classes: int, width: int, roi_width: int) -> None:
        super().__init__()
        self.imprinted = ClassTemplates(num_classes, roi_width)
        self.register_buffer('scarcity', torch.zeros(num_classes))
        self.register_buffer('centre', torch.zeros(width))
        self.register_buffer('roi_background', torch.zeros(roi_width))

    def branch_share(self) -> Tensor:
        """(C,) how much of its score a branch's box keeps. A branch learns little from one shot."""
        return 1 - self.scarcity * (1 - self.imprinted.counts / BRANCH_SHOTS).clamp(min=0)

    def imprint(self, roi_features: Tensor) -> Tensor:
        if not len(self.roi_background):
            return roi_features.new_zeros(len(roi_features), len(self.scarcity))
        return self.imprinted.centred_cosines(roi_features, self.roi_background)[0]
