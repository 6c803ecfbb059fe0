"""Launching a kernel: run it on host aliases of its arguments, or record it into the graph being captured."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ascend_virtual import injection, streams, unfinished
from ascend_virtual.graphs import NPUGraph
from ascend_virtual.memory import block_of, rebind, to_device, to_host
from ascend_virtual.streams import LAUNCH_BLOCKING, Stream, current_stream
from ascend_virtual.undefined import spoil, with_garbage

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


@dataclass(frozen=True)
class DeviceKernel:
    name: str
    compute: Callable[..., Any]  # It takes CPU tensors.
    written: tuple[tuple[int, str], ...] = ()
    """The position and name of each argument that the kernel writes to."""
    check: Callable[[Args, Kwargs], None] | None = None  # It raises for a call that the hardware refuses.
    returns_nothing: bool = False

    @classmethod
    def of(
        cls,
        schema: torch.FunctionSchema,
        compute: Callable[..., Any],
        check: Callable[[Args, Kwargs], None] | None = None,
    ) -> "DeviceKernel":
        written = tuple(
            (i, argument.name) for i, argument in enumerate(schema.arguments) if argument.is_write
        )
        return cls(schema.name, with_garbage(schema.name, compute), written, check, not schema.returns)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.check is not None:
            self.check(args, kwargs)
        stream = current_stream()
        stream.check_no_replay()
        if injection.armed:
            streams.queue.enter(stream)
        aliases: dict[int, tuple[Tensor, Tensor]] = {}
        capturing = stream.capture is not None
        host_args = tuple([_lower(value, aliases, capturing) for value in args])
        host_kwargs = {key: _lower(value, aliases, capturing) for key, value in kwargs.items()}
        if stream.capture is not None:
            result = self._record(stream.capture, host_args, host_kwargs)
        else:
            result = self.run(host_args, host_kwargs)
            if LAUNCH_BLOCKING:
                stream.synchronize()
        for host in self._targets(host_args, host_kwargs):
            tensor = aliases.get(id(host), (host,))[0]
            if tensor.shape != host.shape:  # An `out=` tensor was resized.
                rebind(tensor, host)
                mark_captured(tensor)
        return _lift(result, aliases)

    def run(self, args: Args, kwargs: Kwargs) -> Any:
        if not injection.armed:
            return self.compute(*args, **kwargs)
        stream, targets = current_stream(), self._targets(args, kwargs)
        damage = injection.on_launch(self.name, stream)
        if streams.queue.failed:
            return self._dropped(args, kwargs)
        if stream.delay.done:
            unfinished.forget_finished()
        args = tuple([_as_seen(value, targets, stream) for value in args])
        kwargs = {key: _as_seen(value, targets, stream) for key, value in kwargs.items()}
        unfinished.note_writes(targets, stream)
        result = self._damaged(damage, args, kwargs) if damage else self.compute(*args, **kwargs)
        if not targets:
            unfinished.note_writes(tensors_in(result), stream, fresh=True)
        return result

    def _dropped(self, args: Args, kwargs: Kwargs) -> Any:
        """A launch that never runs writes nothing, and leaves its new results as they were allocated."""
        if targets := self._targets(args, kwargs):
            return self._unchanged(targets)
        result = self.compute(*args, **kwargs)
        for tensor in tensors_in(result):
            spoil(tensor)
        return result

    def _damaged(self, damage: injection.Damage, args: Args, kwargs: Kwargs) -> Any:
        if any("cache" in name for _, name in self.written):
            # Spoil what is stored, not the whole cache.
            stored = args[0].clone()
            damage(stored)
            return self.compute(stored, *args[1:], **kwargs)
        result = self.compute(*args, **kwargs)
        for tensor in self._targets(args, kwargs) or list(tensors_in(result))[:1]:
            damage(tensor)
        return result

    def _targets(self, args: Args, kwargs: Kwargs) -> list[Tensor]:
        if not self.written:
            return []
        return list(tensors_in([args[i] if i < len(args) else kwargs.get(name) for i, name in self.written]))

    def _record(self, graph: NPUGraph, args: Args, kwargs: Kwargs) -> Any:
        """Add the kernel to the graph. It also runs now, for its shapes, unless it writes to older memory."""
        targets = self._targets(args, kwargs)
        if any(t.numel() and t.untyped_storage().data_ptr() not in graph.own_memory for t in targets):
            result = self._unchanged(targets)
        else:
            result = self.compute(*args, **kwargs)
        outputs = [
            (index, tensor)
            for index, tensor in enumerate(tensors_in(result))
            if tensor.numel() and not any(tensor is target for target in targets)
        ]
        if injection.armed:
            graph.add(functools.partial(self._replay, args, kwargs, outputs))
        else:
            graph.add(_into(functools.partial(self.compute, *args, **kwargs), result, outputs))
        return result

    def _replay(self, args: Args, kwargs: Kwargs, outputs: list[tuple[int, Tensor]]) -> None:
        if streams.queue.failed:
            return
        fresh = list(tensors_in(self.run(args, kwargs)))
        if not streams.queue.failed:
            unfinished.note_writes([output for _, output in outputs], current_stream())
            for index, output in outputs:
                output.copy_(fresh[index])

    def _unchanged(self, targets: list[Tensor]) -> Any:
        return None if self.returns_nothing else targets[0] if len(targets) == 1 else tuple(targets)


def _into(run: Callable[[], Any], result: Any, outputs: list[tuple[int, Tensor]]) -> Callable[[], object]:
    """Return a task that runs a kernel again and leaves its results where capture saw them."""
    if not outputs:
        return run
    if isinstance(result, Tensor):
        return lambda: result.copy_(run())

    def task() -> None:
        fresh = list(tensors_in(run()))
        for index, output in outputs:
            output.copy_(fresh[index])

    return task


def _as_seen(value: Any, targets: Sequence[Tensor], stream: Stream) -> Any:
    if isinstance(value, Tensor):
        return value if any(value is target for target in targets) else unfinished.as_seen(value, stream)
    return [_as_seen(item, targets, stream) for item in value] if type(value) is list else value


def mark_captured(tensor: Tensor) -> Tensor:
    if (graph := current_stream().capture) is not None:
        graph.own_memory.add(block_of(tensor).host.data_ptr())
    return tensor


def _lower(value: Any, aliases: dict[int, tuple[Tensor, Tensor]], capturing: bool) -> Any:
    if isinstance(value, Tensor):
        if value.is_cpu:
            # A host argument is read at launch, so a graph keeps the values that capture saw.
            return value.clone() if capturing else value
        host = to_host(value)
        aliases[id(host)] = value, host
        return host
    if type(value) is list:
        return [_lower(item, aliases, capturing) for item in value]
    return value


def _lift(value: Any, aliases: dict[int, tuple[Tensor, Tensor]]) -> Any:
    if isinstance(value, Tensor):
        pair = aliases.get(id(value))
        return pair[0] if pair else mark_captured(to_device(value))
    if isinstance(value, list):
        return [_lift(item, aliases) for item in value]
    if isinstance(value, tuple):
        return tuple([_lift(item, aliases) for item in value])
    return value
