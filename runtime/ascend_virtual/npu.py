"""`torch.npu`: the device's management calls, under torch-npu's names."""

import contextlib
import enum
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch import Tensor

from ascend_virtual import formats, streams
from ascend_virtual.chip import CHIP
from ascend_virtual.generators import default_generator
from ascend_virtual.graphs import (
    ExternalEvent,
    NPUGraph,
    graph,
    graph_pool_handle,
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
    is_current_stream_capturing,
)
from ascend_virtual.memory import usage
from ascend_virtual.modules import missing, unavailable
from ascend_virtual.streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    set_stream,
    stream,
    synchronize,
)

__all__ = [
    "Event",
    "ExternalEvent",
    "NPUGraph",
    "Stream",
    "current_stream",
    "default_stream",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
    "set_stream",
    "stream",
    "synchronize",
]

config = formats.config
memory = SimpleNamespace(
    NPUPluggableAllocator=unavailable("NPUPluggableAllocator", "sleep mode needs CANN's allocator.")
)
matmul = SimpleNamespace(allow_hf32=False, cube_math_type=None)
default_generators = (default_generator,) * CHIP.count
# npugraph_ex asks for CANN's version to choose its passes, and gets them all.
utils = ModuleType("torch_npu.npu.utils")
vars(utils).update(
    get_cann_version=lambda module="CANN": "virtual", _is_gte_cann_version=lambda version, module="CANN": True
)


class CubeMathType(enum.IntEnum):
    KEEP_DTYPE = 0


@dataclass(frozen=True)
class DeviceProperties:
    name: str = CHIP.name
    total_memory: int = CHIP.memory
    cube_core_num: int = 8
    vector_core_num: int = 8
    multi_processor_count: int = 8
    uuid: str = "virtual"


def __getattr__(name: str) -> NoReturn:
    missing("torch.npu", name)


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def _get_deterministic_level() -> int:
    return 0


def is_bf16_supported() -> bool:
    return CHIP.family != "_310P"


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16] if is_bf16_supported() else [torch.float16]


def device_count() -> int:
    return CHIP.count


def current_device() -> int:
    return streams.current.device


def set_device(device: Any) -> None:
    index = device if isinstance(device, int) else torch.device(device).index or 0
    if index >= CHIP.count:
        raise RuntimeError(
            f"NPU function error: SetDevice, error code is 107001\nInvalid device ID {index}: the virtual "
            f"NPU has {CHIP.count} (ASCEND_VIRTUAL_DEVICES)."
        )
    streams.current.device = index


@contextlib.contextmanager
def device(chosen: Any) -> Iterator[None]:
    outer = current_device()
    set_device(chosen)
    try:
        yield
    finally:
        set_device(outer)


def get_soc_version() -> int:
    return CHIP.soc_version


def get_device_name(device: object = None) -> str:
    return CHIP.name


def get_device_properties(device: object = None) -> DeviceProperties:
    return DeviceProperties()


def set_compile_mode(jit_compile: bool = False) -> None:
    if jit_compile:
        raise NotImplementedError("The virtual NPU has no JIT operator compiler.")


def manual_seed(seed: int) -> None:
    default_generator.manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    manual_seed(seed)


def get_rng_state(device: object = None) -> Tensor:
    return default_generator.get_state()


def set_rng_state(new_state: Tensor, device: object = None) -> None:
    default_generator.set_state(new_state)


def empty_cache() -> None:
    """Freed memory goes back at once, so nothing is cached."""


def mem_get_info(device: object = None) -> tuple[int, int]:
    return CHIP.memory - usage.allocated, CHIP.memory


def memory_allocated(device: object = None) -> int:
    return usage.allocated


def memory_reserved(device: object = None) -> int:
    return usage.allocated


def max_memory_allocated(device: object = None) -> int:
    return usage.peak


def reset_peak_memory_stats(device: object = None) -> None:
    usage.peak = usage.allocated


def memory_stats(device: object = None) -> dict[str, int]:
    return {
        f"{kind}_bytes.all.{when}": size
        for kind in ("allocated", "reserved")
        for when, size in (("current", usage.allocated), ("peak", usage.peak))
    }
