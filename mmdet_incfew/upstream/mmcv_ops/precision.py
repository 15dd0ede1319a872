import torch
from torch import Tensor


def at_least_float32(tensor: Tensor) -> Tensor:
    """torchvision's kernels lack some of the 16-bit types, and coordinates need the digits."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
