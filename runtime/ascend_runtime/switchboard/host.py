"""The `host` tier: copy the arguments to the CPU, compute there, and copy back what was made or changed."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ascend_runtime.operators.host import Blocks
from ascend_runtime.sampling.noise import host_generator
from ascend_runtime.switchboard.formats import Written

# These read or write some rows of their first argument, and have the rows' numbers at this position. The
# torch tiers call them on a whole KV cache, which must not travel at every step.
_ROW_NUMBERS = {
    "aten::index_select": 2,
    **dict.fromkeys(("aten::embedding", "aten::index", "aten::index_put_", "aten::_index_put_impl_"), 1),
}
_LARGE_BYTES = 4 << 20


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
    return on_host(
        compute, written_arguments(schema, also_writes), device_type, _ROW_NUMBERS.get(schema.name)
    )


def on_host(
    compute: Callable[..., Any], written: Written, device_type: str, rows_at: int | None = None
) -> Callable[..., Any]:
    """The same for a function that has no schema. `written` gives the tensors that a call changes."""

    def round_trip(*args: Any, **kwargs: Any) -> Any:
        trip = _Trip(device_type)
        if rows_at and (numbers := _row_numbers(args, rows_at)) is not None:
            trip.take_rows(args[0], numbers)
        host_args = [trip.down(value) for value in args]
        result = compute(*host_args, **{name: trip.down(value) for name, value in kwargs.items()})
        for tensor in written(args, kwargs):
            trip.write_back(tensor)
        return trip.up(result)

    return round_trip


def _row_numbers(args: tuple[Any, ...], position: int) -> Tensor | None:
    """The tensor that picks rows of a large first argument, if the call uses neither in any other way."""
    table, numbers = args[0], args[position]
    if isinstance(numbers, list | tuple):
        numbers = numbers[0] if numbers else None
    if table.is_cpu or table.nbytes < _LARGE_BYTES or (position == 2 and args[1] != 0):
        return None
    if not isinstance(numbers, Tensor) or numbers.dtype not in (torch.int32, torch.int64):
        return None
    return numbers if sum(leaf is table or leaf is numbers for leaf in tree_leaves(args)) == 2 else None


class _Trip:
    def __init__(self, device_type: str) -> None:
        self._device = torch.device(device_type)
        self._copies: dict[int, Tensor] = {}
        self._written: dict[int, Tensor] = {}
        self._rows: dict[int, Blocks] = {}

    def take_rows(self, table: Tensor, numbers: Tensor) -> None:
        """Let only these rows stand for the table. With a negative or wrong number, all of it travels."""
        on_cpu = self.down(numbers)
        if 0 < on_cpu.numel() < len(table) and on_cpu.min() >= 0 and on_cpu.max() < len(table):
            rows = self._rows[id(table)] = Blocks(on_cpu)
            self._copies[id(table)] = rows.fetch(table)
            self._copies[id(numbers)] = rows.renumber(on_cpu)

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
        if rows := self._rows.get(id(tensor)):
            rows.store(copy, tensor)
        elif copy is not tensor:
            if tensor.shape != copy.shape:  # An `out=` tensor is resized by the operator.
                tensor.resize_(copy.shape)
            tensor.copy_(copy)

    def up(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._written[id(value)] if id(value) in self._written else value.to(self._device)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(self.up(item) for item in value)
        return value
