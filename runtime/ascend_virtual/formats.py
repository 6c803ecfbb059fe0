"""The NZ storage format. Values stay in their logical order here, but the format has its consequences.

In torch-npu an ordinary operator that meets an NZ tensor takes the old aclop path, which no graph can
capture, and which A5 lacks. Products and the vendor's own operators read NZ directly.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.devices import FRACTAL_NZ, ND
from ascend_virtual.chip import CHIP
from ascend_virtual.kernels import Args, DeviceKernel, Kwargs, tensors_in
from ascend_virtual.memory import block_of, make_room, to_host
from ascend_virtual.streams import current_stream

# op-plugin marks these with `internal_format_opapi`.
_READ_NZ = frozenset({"aten::mm", "aten::addmm", "aten::bmm"})
_HAS_ACLOP = CHIP.family != "A5"
_convert = DeviceKernel("npu::npu_format_cast", lambda x: x.clone(memory_format=torch.contiguous_format))

# This is `torch.npu.config`.
config = SimpleNamespace(allow_internal_format=CHIP.family == "_310P")


def _is_nz(tensor: Tensor) -> bool:
    return not tensor.is_cpu and block_of(tensor).format == FRACTAL_NZ


def _is_whole(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.nbytes == block_of(tensor).size


def _run_aclop(name: str) -> None:
    if not _HAS_ACLOP:
        raise RuntimeError(
            f"Current device only support aclnn operator, and current operator {name} do not support "
            f"internal format. (virtual {CHIP.name})"
        )
    if current_stream().capture is not None:
        raise RuntimeError(
            f"Cannot run aclop operators during NPU graph capture. Current working aclop is {name}, which "
            "was given an NZ tensor. (virtual NPU)"
        )


def check_operator(name: str, args: Args, kwargs: Kwargs) -> None:
    may_refuse = not _HAS_ACLOP or current_stream().capture is not None
    if may_refuse and name not in _READ_NZ and any(map(_is_nz, tensors_in((*args, *kwargs.values())))):
        _run_aclop(name)


def check_copy(source: Tensor, target: Tensor) -> None:
    """Only a whole NZ tensor is copied to its like directly. Otherwise its whole storage is converted."""
    in_nz = [tensor for tensor in (source, target) if _is_nz(tensor)]
    alike = source.dtype == target.dtype and source.shape == target.shape
    if not in_nz or (_HAS_ACLOP and len(in_nz) == 2 and alike and all(map(_is_whole, in_nz))):
        return
    _run_aclop("aten::copy_")
    make_room(target.nbytes if source.is_cpu else sum(block_of(tensor).size for tensor in in_nz))


def landing_place(target: Tensor) -> Tensor:
    """Return the memory that a copy from the host fills.

    Into NZ it is a format cast, which takes the view's offset for zero. It may also raise on hardware, but
    the silent outcome is the worse one.
    """
    host = to_host(target)
    return host.as_strided(host.shape, host.stride(), 0) if _is_nz(target) else host


def with_format(tensor: Tensor, acl_format: int) -> Tensor:
    block_of(tensor).format = acl_format
    return tensor


def format_cast(tensor: Tensor, acl_format: int, **dtypes: Any) -> Tensor:
    if any(value is not None for value in dtypes.values()):
        raise NotImplementedError(f"The virtual NPU's npu_format_cast does not take {sorted(dtypes)}.")
    block = block_of(tensor)
    if acl_format == block.format:
        return tensor
    if acl_format == FRACTAL_NZ and tensor.dim() < 2:
        raise RuntimeError("npu_format_cast: FRACTAL_NZ needs at least 2 dims.")
    if _HAS_ACLOP:
        _run_aclop("npu::npu_format_cast")
        if not config.allow_internal_format:
            acl_format = ND
    return with_format(_convert(tensor), acl_format)
