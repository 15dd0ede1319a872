from contextlib import AbstractContextManager, nullcontext

import torch


def has_bfloat16(device_type: str) -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    if device_type == 'cuda':
        return torch.cuda.get_device_capability()[0] >= 8
    return device_type == 'cpu' and torch.cpu.get_capabilities().get('avx512_bf16', False)


def quickly(tensor: torch.Tensor, wanted: bool = True) -> AbstractContextManager[object]:
    """A block whose matrix products are in bfloat16, if the tensor's device has it."""
    kind = tensor.device.type
    return torch.autocast(kind, torch.bfloat16) if wanted and has_bfloat16(kind) else nullcontext()
