import torch


def has_bfloat16(device_type: str) -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    if device_type == 'cuda':
        return torch.cuda.get_device_capability()[0] >= 8
    return device_type == 'cpu' and torch.cpu.get_capabilities().get('avx512_bf16', False)
