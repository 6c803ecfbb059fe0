"""Whether the launch queue and events behave as torch-npu's NPUQueue.cpp says, and the recorder needs."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ascend_runtime.check.tiers import first_line
from ascend_runtime.plan import Plan, RecordLevel
from ascend_runtime.recorder import ring
from ascend_runtime.recorder.suspects import rank_states, suspects
from ascend_runtime.recorder.writer import Recorder
from ascend_runtime.self_test.observation import DidNotHold, NoEvidence
from ascend_runtime.self_test.rig import Rig
from ascend_runtime.session import Session

# The queue holds 4096 entries. It backs up only once the device's own, shorter queue is full.
_BACKLOG = 4000
_BACKLOG_SECONDS, _VIRTUAL_BACKLOG_SECONDS = 4.0, 2.0
# A call that takes this many seconds has waited for something.
_A_WAIT = 0.3
_LOOK = 0.05


def queue_not_drained(rig: Rig) -> str:
    """The calls have left the queue alone if a call that does drain it still has to wait after them."""
    module = rig.device.module
    stream, event, stream_id = module.current_stream(), module.Event(), rig.device.stream_reader()
    event.record(stream)
    if rig.virtual:
        # The virtual NPU has one queue for the host and the device, and few launches fill it.
        products, drain = rig.products(_VIRTUAL_BACKLOG_SECONDS, _BACKLOG), stream.synchronize
    else:
        # torch_npu empties its queue before it hands out the raw stream.
        products = replace(rig.products(_BACKLOG_SECONDS, _BACKLOG), count=_BACKLOG)
        drain = lambda: stream.npu_stream  # noqa: E731
    products.launch()
    calls = {
        "Reading the stream's id": lambda: (stream_id(), module.current_device(), module.current_stream()),
        "Event.record": lambda: event.record(stream),
        "Event.query": event.query,
    }
    took = {name: _seconds(call) for name, call in calls.items()}
    left = _seconds(drain)
    rig.finish()
    slowest = max(took, key=took.__getitem__)
    if left > max(_A_WAIT, took[slowest]):
        return f"They took {sum(took.values()) * 1000:.2f} ms, and left {left:.1f} s of work in the queue."
    if took[slowest] > _A_WAIT > left:
        raise DidNotHold(f"{slowest} took {took[slowest]:.1f} s, and left the queue empty.")
    raise NoEvidence(f"The queue held only {left:.2f} s of work behind {products.count} launches.")


def unfinished_kernel(rig: Rig) -> str:
    """Each product gets an event of its own, and a quick operator follows them, as it would in an engine."""
    products, finished = rig.products(2.0, ring.POOL - 4), rig.device.module.Event()
    quick = rig.sample(4, 64).to(rig.device.type)
    quick.neg_()
    if left := _suspects_once_idle(rig):
        raise DidNotHold(f"The device had finished, and the recorder named {left[0]}.")
    products.launch()
    finished.record()
    quick.neg_()
    time.sleep(_LOOK)
    named = suspects(rank_states(rig.folder))
    if finished.query():
        raise NoEvidence("The products ended before the recording was read.")
    if named[:1] != ["aten::mm"]:
        raise DidNotHold(
            f"The device was in aten::mm, and the recorder named {next(iter(named), 'nothing')}."
        )
    if left := _suspects_once_idle(rig):
        raise DidNotHold(f"The device had finished, and the recorder still named {left[0]}.")
    return "It named aten::mm while that ran, and not the operator launched after it."


def error_survives(rig: Rig) -> str:
    """CANN has no product of booleans, and refuses it on the queue's thread. Nothing reaches the device."""
    module = rig.device.module
    matrix = torch.zeros(16, 16, dtype=torch.float16 if rig.virtual else torch.bool).to(rig.device.type)
    rig.finish()
    to_event: list[RuntimeError] = []
    record = module.Event.record

    def watched_record(event: Any, *args: Any) -> None:
        try:
            record(event, *args)
        except RuntimeError as error:
            to_event.append(error)
            raise

    def failing(_keys: object) -> None:
        torch.mm(matrix, matrix)
        # The queue's thread must have failed by the time the recorder's event touches the queue.
        time.sleep(1)

    module.Event.record = watched_record
    recorder = Recorder(Session(Plan(record=RecordLevel.DEVICE)), rig.device)
    try:
        recorder.wrap("aten::mm", "", failing)(None)
        rig.finish()
    except RuntimeError as error:
        if not to_event:
            raise NoEvidence(f"The error did not come through the event: {first_line(error)}") from error
        if str(to_event[0]) not in str(error):
            raise DidNotHold(f"The caller got another error than the event: {first_line(error)}") from error
        return "The recorder's event got the error, and the caller got it unchanged."
    if to_event:
        raise DidNotHold("The recorder's event got the error, and the caller never did.")
    raise NoEvidence("The launch that was meant to fail did not.")


def _suspects_once_idle(rig: Rig) -> list[str]:
    """The recorder's thread needs a moment to see that the events are complete."""
    rig.finish()
    deadline = time.monotonic() + 3
    while (named := suspects(rank_states(rig.folder))) and time.monotonic() < deadline:
        time.sleep(_LOOK)
    return named


def _seconds(call: Callable[[], object]) -> float:
    start = time.monotonic()
    call()
    return time.monotonic() - start
