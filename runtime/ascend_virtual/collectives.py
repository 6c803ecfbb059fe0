"""The `hccl` backend: gloo, on host aliases of the device's tensors."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ascend_virtual import injection
from ascend_virtual.memory import to_host
from ascend_virtual.streams import Delay, current_stream

_OPERATORS = (
    "allreduce_",
    "broadcast_",
    "allgather_",
    "_allgather_base_",
    "reduce_scatter_",
    "_reduce_scatter_base_",
    "reduce_",
    "gather_",
    "scatter_",
    "alltoall_base_",
    "barrier",
    "send",
    "recv_",
)
_BETWEEN_TWO = ("send", "recv_")


class Options(dist.ProcessGroupGloo._Options):  # type: ignore[misc,name-defined]
    """Stands in for `ProcessGroupHCCL.Options`. The settings tune HCCL's buffers, of which gloo has none."""

    def __init__(self) -> None:
        super().__init__()
        self.hccl_config: dict[str, Any] = {}


class ProcessGroupHCCL:
    Options = Options


def _create(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    return dist.ProcessGroupGloo(store, rank, size, timeout)


def _aliases(value: Any) -> Any:
    if isinstance(value, list):
        return [_aliases(item) for item in value]
    return to_host(value) if isinstance(value, torch.Tensor) and not value.is_cpu else value


def _share_stall(group: Any) -> None:
    """A rank whose stream is stuck never reaches the collective, so the others' streams stick in it."""
    stream = current_stream()
    stuck = torch.tensor([float(stream.delay.until == math.inf or bool(stream.delay.error))], device="cpu")
    dist.ProcessGroup.unbox(group).allreduce([stuck]).wait()
    if stuck.item():
        stream.hold(Delay())


def _collective(name: str) -> Callable[..., Any]:
    operator = getattr(torch.ops.c10d, name).default
    group_position = [argument.name for argument in operator._schema.arguments].index("process_group")

    def launch(*args: Any) -> Any:
        host_args = [_aliases(value) for value in args]

        def run() -> Any:
            if injection.armed:
                injection.on_launch(f"c10d::{name}", current_stream())
                if name not in _BETWEEN_TWO:
                    _share_stall(args[group_position])
            result = operator(*host_args)
            dist.Work.unbox(result[-1] if isinstance(result, tuple) else result).wait()
            return result

        if (graph := current_stream().capture) is not None:
            graph.add(run)
        # Every rank captures the same graph, so running now as well is safe, and yields a real Work.
        result = run()
        return (args[0], result[-1]) if isinstance(result, tuple) else result

    return launch


def install(library: torch.library.Library) -> list[str]:
    dist.Backend.register_backend("hccl", _create, devices=["npu", "cpu"])
    dist.is_hccl_available = lambda: True  # type: ignore[attr-defined]
    # Expert parallelism always asks for the communicator's name, but only MC2's kernels would read it.
    dist.ProcessGroupGloo.get_hccl_comm_name = lambda group, rank: "virtual"  # type: ignore[attr-defined]
    for name in _OPERATORS:
        library.impl(name, _collective(name), "PrivateUse1", allow_override=True)
    return [f"c10d::{name}" for name in _OPERATORS]
