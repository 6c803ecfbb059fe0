"""Refuses the calls that the hardware refuses, with the hardware's error codes."""

import torch

from ascend_virtual.chip import CHIP
from ascend_virtual.kernels import Args, Kwargs, tensors_in
from ascend_virtual.streams import current_stream

_HAS_BFLOAT16 = CHIP.family != "_310P"


def check_dtypes(name: str, args: Args) -> None:
    if not _HAS_BFLOAT16 and any(t.dtype == torch.bfloat16 and not t.is_cpu for t in tensors_in(args)):
        raise RuntimeError(
            f"call {name} failed, detail:EZ1001: self not implemented for DT_BFLOAT16, should be in dtype "
            f"support list (virtual {CHIP.name})"
        )


def check_one_device(name: str, args: Args) -> None:
    if any(tensor.is_cpu and tensor.dim() for tensor in tensors_in(args)):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found npu:0 and cpu! (in {name})"
        )


def check_vendor_call(name: str, args: Args, kwargs: Kwargs) -> None:
    check_dtypes(name, args)
    if name == "npu::npu_scatter_pa_kv_cache" and CHIP.family == "A5":
        key, value, _, _, slots = args
        if not (key.is_contiguous() and value.is_contiguous() and slots.is_contiguous()):
            raise RuntimeError(
                f"call {name} failed, detail:EZ1001: key, value and slot_mapping must be contiguous "
                f"(virtual {CHIP.name})"
            )
    if name == "npu::npu_swiglu" and CHIP.family == "_310P" and args[0].shape[-1] % 32:
        raise RuntimeError(f"call {name} failed: the last dim must be a multiple of 32 (virtual {CHIP.name})")


def blocking_copy(to_host: bool) -> None:
    stream = current_stream()
    if stream.capture is not None:
        raise RuntimeError(
            "NPU function error: aclrtMemcpy, error code is 107030\nEE9999: the current capture mode does "
            f"not support this operation, kind={2 if to_host else 1} (virtual NPU)"
        )
    stream.synchronize()
