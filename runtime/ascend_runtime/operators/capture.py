"""Whether an operator may look at a tensor's values."""

import torch
from torch import Tensor


def readable(tensor: Tensor) -> bool:
    """False while the tensor's device captures a graph, where a read is refused and would be frozen."""
    if tensor.is_cpu:
        return True
    device_module = getattr(torch, tensor.device.type, None)
    capturing = getattr(device_module, "is_current_stream_capturing", None)
    return capturing is not None and not capturing()
