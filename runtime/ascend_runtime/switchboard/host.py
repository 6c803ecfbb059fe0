"""The `host` tier: copy the arguments to the CPU, compute there, and copy back what was made or changed."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.sampling.noise import host_generator
from ascend_runtime.switchboard.formats import Written


def written_arguments(
    schema: torch.FunctionSchema, also: Collection[str] = ()
) -> Callable[[tuple[Any, ...], dict[str, Any]], Iterator[Tensor]]:
    places = [
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write)
        or argument.name in also
        # Batch norm updates these, though its schemas do not say so.
        or argument.name in ("running_mean", "running_var")
    ]

    def written(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Tensor]:
        for position, name in places:
            value = args[position] if position < len(args) else kwargs.get(name)
            yield from (
                item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Tensor)
            )

    return written


def through_host(
    schema: torch.FunctionSchema,
    compute: Callable[..., Any],
    device_type: str,
    also_writes: Collection[str] = (),
) -> Callable[..., Any]:
    """`compute` takes CPU tensors; the function returned takes the device's."""
    return on_host(compute, written_arguments(schema, also_writes), device_type)


def on_host(compute: Callable[..., Any], written: Written, device_type: str) -> Callable[..., Any]:
    """The same for a function that has no schema. `written` gives the tensors that a call changes."""

    def round_trip(*args: Any, **kwargs: Any) -> Any:
        trip = _Trip(device_type)
        host_args = [trip.down(value) for value in args]
        result = compute(*host_args, **{name: trip.down(value) for name, value in kwargs.items()})
        for tensor in written(args, kwargs):
            trip.write_back(tensor)
        return trip.up(result)

    return round_trip


class _Trip:
    def __init__(self, device_type: str) -> None:
        self._device = torch.device(device_type)
        self._copies: dict[int, Tensor] = {}
        self._written: dict[int, Tensor] = {}

    def down(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if not value.is_cpu:
                self._device = value.device
            if id(value) not in self._copies:
                self._copies[id(value)] = value.cpu()
            return self._copies[id(value)]
        if isinstance(value, list | tuple):
            return [self.down(item) for item in value]
        if isinstance(value, torch.device):
            self._device = value
            return torch.device("cpu")
        if isinstance(value, torch.Generator) and value.device.type != "cpu":
            return host_generator(value)
        return value

    def write_back(self, tensor: Tensor) -> None:
        copy = self._copies[id(tensor)]
        self._written[id(copy)] = tensor
        if copy is not tensor:
            if tensor.shape != copy.shape:  # An `out=` tensor is resized by the operator.
                tensor.resize_(copy.shape)
            tensor.copy_(copy)

    def up(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._written[id(value)] if id(value) in self._written else value.to(self._device)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(self.up(item) for item in value)
        return value
