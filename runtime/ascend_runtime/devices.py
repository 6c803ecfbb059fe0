"""The accelerator of this process, behind the few calls that `torch.npu` and `torch.cuda` share."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

# The storage formats of an NPU tensor, by their numbers in ACL.
ND, FRACTAL_NZ = 2, 29
_DISPATCH_KEYS = {"npu": "PrivateUse1", "cuda": "CUDA", "cpu": "CPU"}


@dataclass(frozen=True)
class Device:
    """`cpu` is never found, but can be asked for: the switchboard then runs where there is no accelerator."""

    type: str

    @property
    def key(self) -> str:
        return _DISPATCH_KEYS[self.type]

    @functools.cached_property
    def module(self) -> Any:
        return getattr(torch, self.type)

    @property
    def is_asynchronous(self) -> bool:
        return self.type != "cpu"

    @property
    def graph_class(self) -> Any:
        return getattr(self.module, f"{self.type.upper()}Graph", None)

    def stream_reader(self) -> Callable[[], int]:
        """A function that gives the current stream's id, if it can without building a Stream."""
        if not self.is_asynchronous:
            return int
        native = getattr(sys.modules.get("torch_npu"), "_C", None) if self.type == "npu" else torch._C
        stream_of = getattr(native, f"_{self.type}_getCurrentStream", None)
        if stream_of is None:
            return lambda: self.module.current_stream().stream_id
        current_device = getattr(native, f"_{self.type}_getDevice", self.module.current_device)
        return lambda: stream_of(current_device())[0]


def is_nz(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "npu" and torch.ops.npu.get_npu_format(tensor) == FRACTAL_NZ


def find_device() -> Device | None:
    """Initialises nothing: the process may yet fork, or choose its cards."""
    if torch._C._get_privateuse1_backend_name() == "npu" and hasattr(torch, "npu"):
        return Device("npu")
    # torch_npu may still be to come, and beside a CUDA build of torch at that.
    if torch.backends.cuda.is_built() and torch.cuda._device_count_nvml() > 0:
        return Device("cuda")
    return None
