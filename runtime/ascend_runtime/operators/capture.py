"""Whether an operator may look at a tensor's values."""

import torch
from torch import Tensor


def readable(tensor: Tensor) -> bool:
    """Whether the host may read the tensor. During graph capture it may not: no replay would read again."""
    if tensor.is_cpu:
        return True
    device_module = getattr(torch, tensor.device.type, None)
    capturing = getattr(device_module, "is_current_stream_capturing", None)
    return capturing is not None and not capturing()
