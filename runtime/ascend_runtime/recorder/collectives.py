"""Recording collectives, which tells a rank that waits for another from the one that stalled.

They are wrapped in `torch.distributed`, not in the dispatcher. HCCL has streams of its own, so only
after `work.wait()` does an event on the caller's stream stand behind the collective. So the wait for
an asynchronous one is recorded too, under the collective's name.
"""

import functools
import weakref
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
    "irecv",
    "isend",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "send",
)


class _Waits:
    """Hooks `Work.wait` on the class, because torch's C++ would refuse a wrapper around the object."""

    def __init__(self) -> None:
        self.plain = torch.distributed.Work.wait
        self.recorded: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()

        def wait(work: Any, *args: Any, **kwargs: Any) -> Any:
            return self.recorded.pop(work, self.plain)(work, *args, **kwargs)

        torch.distributed.Work.wait = wait  # type: ignore[method-assign, assignment]


def record_collectives(session: Session, recorder: Recorder) -> None:
    if not torch.distributed.is_available():
        return
    waits = _Waits()
    for name in _COLLECTIVES:
        collective = getattr(torch.distributed, name)
        recorded = _recorded(recorder, f"c10d::{name}", collective, session.tally(f"c10d::{name}"), waits)
        # Dynamo knows a collective by finding the same function in both modules.
        for module in (torch.distributed, torch.distributed.distributed_c10d):
            if getattr(module, name) is collective:
                setattr(module, name, recorded)


def _recorded(
    recorder: Recorder, name: str, collective: Callable[..., Any], tally: Tally, waits: _Waits
) -> Callable[..., Any]:
    def run(_: None, /, *args: Any, **kwargs: Any) -> Any:
        return collective(*args, **kwargs)

    on_device, on_host = recorder.wrap(name, "", run, tally), recorder.wrap(name, "", run, on_device=False)
    wait_on = {flag: recorder.wrap(name, "wait", waits.plain, on_device=flag) for flag in (True, False)}

    @functools.wraps(collective)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return collective(*args, **kwargs)
        values = (*args, *kwargs.values())
        items = (item for value in values for item in (value if isinstance(value, list) else (value,)))
        uses_device = any(isinstance(item, torch.Tensor) and not item.is_cpu for item in items)
        work = (on_device if uses_device else on_host)(None, *args, **kwargs)
        if isinstance(work, torch.distributed.Work):
            waits.recorded[work] = wait_on[uses_device]
        return work

    return recorded
