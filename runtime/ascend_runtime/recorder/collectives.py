"""Recording collectives, which tells a rank that waits for another from the one that stalled.

They are wrapped in `torch.distributed`, not in the dispatcher. HCCL has streams of its own, so only
after `work.wait()` does an event on the caller's stream stand behind the collective.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed

from ascend_runtime.recorder.writer import Recorder
from ascend_runtime.session import Session, Tally

_COLLECTIVES = (
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "send",
)


def record_collectives(session: Session, recorder: Recorder) -> None:
    for name in _COLLECTIVES if torch.distributed.is_available() else ():
        collective = getattr(torch.distributed, name)
        recorded = _recorded(recorder, f"c10d::{name}", collective, session.tally(f"c10d::{name}"))
        # Dynamo knows a collective by finding the same function in both modules.
        for module in (torch.distributed, torch.distributed.distributed_c10d):
            if getattr(module, name) is collective:
                setattr(module, name, recorded)


def _recorded(
    recorder: Recorder, name: str, collective: Callable[..., Any], tally: Tally
) -> Callable[..., Any]:
    def run(_: None, /, *args: Any, **kwargs: Any) -> Any:
        return collective(*args, **kwargs)

    on_device, on_host = recorder.wrap(name, "", run, tally), recorder.wrap(name, "", run, on_device=False)

    @functools.wraps(collective)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return collective(*args, **kwargs)
        values = (*args, *kwargs.values())
        items = (item for value in values for item in (value if isinstance(value, list) else (value,)))
        uses_device = any(isinstance(item, torch.Tensor) and not item.is_cpu for item in items)
        return (on_device if uses_device else on_host)(None, *args, **kwargs)

    return recorded
