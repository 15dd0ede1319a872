from collections.abc import Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from ..core.precision import quickly

MOMENTUM, ROUNDS = 0.9, 4
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # From Jordan et al., 2024.


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for matrices and AdamW for all other weights. In short runs it learns far more.

    torch's own Muon takes nothing but matrices, and works in bfloat16, which many CPUs emulate.

    Args:
        matrix_factor: Muon's rate, in multiples of `lr`.
    """

    def __init__(self, params: Iterable[Any], matrix_factor: float = 3.3, **kwargs: Any) -> None:
        super().__init__(params, **kwargs)
        self.matrix_factor = matrix_factor

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate = group['lr'] * self.matrix_factor
            for weight in group['params']:
                if weight.ndim == 2 and (gradient := weight.grad) is not None:
                    mean = self.state[weight].setdefault('mean', torch.zeros_like(weight))
                    update = orthogonalised(
                        gradient.lerp(mean.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                    )
                    weight.mul_(1 - rate * group['weight_decay'])
                    weight.sub_(update, alpha=rate * max(1, len(weight) / weight.size(1)) ** 0.5)
                    # AdamW's loader wants this.
                    self.state[weight].setdefault('step', torch.zeros(()))
                    weight.grad = None
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its larger singular values brought near to 1."""
    if len(matrix) > matrix.size(1):
        return orthogonalised(matrix.T).T
    matrix, (first, third, fifth) = matrix / (matrix.norm() + 1e-7), NEWTON_SCHULZ
    with quickly(matrix):
        for _ in range(ROUNDS):
            gram = matrix @ matrix.T
            polynomial = gram.addmm(gram, gram, beta=third, alpha=fifth)
            matrix = matrix.addmm(polynomial, matrix, beta=first)
    return matrix.float()
