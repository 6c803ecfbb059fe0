"""The `host` tier of the operators that take a paged cache. Only the blocks that a call touches move.

The cache must be in ND format: `switchboard.formats` casts one that is not.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.fused_attention import paged_cache, same_tensor
from ascend_runtime.operators.kv_cache import PagedCache

Arguments = dict[str, Any]


def _to_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_host(item) for item in value]
    return value.cpu() if isinstance(value, Tensor) else value


class Blocks:
    """Some blocks of a cache, renumbered from zero. They travel by plain copies, with no device kernel."""

    def __init__(self, used: Tensor) -> None:
        self._numbers = used.unique().long()

    def renumber(self, blocks: Tensor) -> Tensor:
        return torch.searchsorted(self._numbers, blocks.long().contiguous())

    def _stretches(self) -> Iterator[tuple[slice, slice]]:
        for shift, stretch in groupby(enumerate(self._numbers.tolist()), lambda pair: pair[1] - pair[0]):
            places = [place for place, _ in stretch]
            start, stop = places[0], places[-1] + 1
            yield slice(start, stop), slice(start + shift, stop + shift)

    def fetch(self, cache: Tensor) -> Tensor:
        copy = torch.empty((len(self._numbers), *cache.shape[1:]), dtype=cache.dtype, device="cpu")
        for here, there in self._stretches():
            copy[here].copy_(cache[there])
        return copy

    def store(self, copy: Tensor, cache: Tensor) -> None:
        for here, there in self._stretches():
            cache[there].copy_(copy[here])


@dataclass(frozen=True)
class Touched:
    """The blocks that one call reads or writes."""

    blocks: Blocks
    caches: Sequence[str]
    """The names of the arguments that hold them."""
    renumbered: Arguments
    """The arguments that point into the caches, on the host, as they must be for a copy of those blocks."""

    def fetch(self, arguments: Arguments) -> Arguments:
        return {**self.renumbered, **{key: self.blocks.fetch(arguments[key]) for key in self.caches}}

    def store(self, host: Arguments, arguments: Arguments) -> None:
        for key in self.caches:
            self.blocks.store(host[key], arguments[key])


def bound(name: str, args: Sequence[Any], kwargs: Arguments) -> Arguments:
    """Return a call's arguments by their names, without the workspace, which only a kernel needs."""
    named = {**dict(zip(inspect.signature(PORTABLE[name]).parameters, args, strict=False)), **kwargs}
    named.pop("workspace", None)
    return named


def _written_slots(arguments: Arguments, slots_name: str, size: int) -> Touched:
    slots = arguments[slots_name].cpu()
    blocks = Blocks(slots[slots >= 0] // size)
    slots = torch.where(slots >= 0, blocks.renumber(slots // size) * size + slots % size, -1)
    return Touched(blocks, _KEYS_AND_VALUES, {slots_name: slots})


def _updated_slots(caches: Sequence[str], slots_name: str, in_blocks: bool, arguments: Arguments) -> Touched:
    cache, slots = arguments[caches[0]], arguments.get(slots_name)
    size = cache.shape[1] if in_blocks else 1
    used = torch.arange(len(cache), device="cpu") if slots is None else slots.cpu() // size
    # Block 0 keeps its number, because some operators take it for padding.
    blocks = Blocks(torch.cat((used[used >= 0], used.new_zeros(1))))
    if slots is None:
        return Touched(blocks, caches, {})
    slots = torch.where(used >= 0, blocks.renumber(used) * size + slots.cpu() % size, -1)
    return Touched(blocks, caches, {slots_name: slots})


def _listed_blocks(
    arguments: Arguments, caches: Sequence[str], table_name: str, lengths: Any, size: int
) -> Touched:
    """The blocks that hold each sequence's first `lengths` tokens, with a table that points to them."""
    table = arguments[table_name].cpu()
    lengths = torch.as_tensor(lengths, device="cpu")[: len(table)]
    table = table[: len(lengths)]
    used = torch.arange(table.shape[1], device="cpu") * size < lengths.unsqueeze(1)
    blocks = Blocks(table[used].clamp(min=0))
    return Touched(blocks, caches, {table_name: blocks.renumber(table) * used})


def _atb_blocks(arguments: Arguments) -> Touched:
    size = PagedCache.of(arguments["key_cache"], arguments["num_kv_heads"]).block_size
    return _listed_blocks(arguments, _KEYS_AND_VALUES, "block_table", arguments["context_lens"].cpu(), size)


def _fused_blocks(lengths_name: str, arguments: Arguments) -> Touched | None:
    if arguments.get("block_table") is None or arguments.get(lengths_name) is None:
        return None
    size = paged_cache(arguments["key"]).block_size
    caches = [cache for cache in ("key", "key_rope", "value") if arguments.get(cache) is not None]
    return _listed_blocks(arguments, caches, "block_table", arguments[lengths_name], size)


def _gathered_blocks(table: str, lengths: str, starts: str, cumsum: str, arguments: Arguments) -> Touched:
    ends = arguments[lengths].cpu()
    if arguments.get(cumsum):
        ends = ends.diff()
    if arguments.get(starts) is not None:
        ends = ends + arguments[starts].cpu()
    size = PagedCache(arguments["key_cache"], nz=arguments["key"].dim() == 2).block_size
    return _listed_blocks(arguments, _KEYS_AND_VALUES, table, ends, size)


_KEYS_AND_VALUES = ("key_cache", "value_cache")
_STATES = (
    ("fla_npu::causal_conv1d_fn", "conv_states", "cache_indices"),
    ("fla_npu::causal_conv1d_update", "conv_state", "conv_state_indices"),
    ("fla_npu::recurrent_gated_delta_rule", "state", "ssm_state_indices"),
    ("_C_ascend::npu_causal_conv1d_310", "conv_states", "cache_indices"),
    ("_C_ascend::npu_causal_conv1d_custom", "conv_state", "cache_indices_opt"),
    ("_C_ascend::npu_recurrent_gated_delta_rule", "state", "ssm_state_indices"),
    ("_C_ascend::npu_recurrent_gated_delta_rule_310", "state", "ssm_state_indices"),
)
_UPDATES: dict[str, Callable[[Arguments], Touched]] = {
    "atb::_npu_reshape_and_cache": lambda call: _written_slots(
        call, "slot_indices", PagedCache.of(call["key_cache"], call["key"].shape[1]).block_size
    ),
    "npu::npu_scatter_pa_kv_cache": lambda call: _written_slots(
        call,
        "slot_mapping",
        PagedCache(call["key_cache"], nz=call.get("cache_mode", "PA_NZ") == "PA_NZ").block_size,
    ),
    "npu::npu_kv_rmsnorm_rope_cache": partial(_updated_slots, ("k_cache", "ckv_cache"), "index", True),
    "npu::npu_mla_prolog_v3": partial(_updated_slots, ("kv_cache", "kr_cache"), "cache_index", True),
    **{name: partial(_updated_slots, (states,), slots, False) for name, states, slots in _STATES},
}
# An update fills the first of these arguments that it is given.
_OUTPUTS = {"fla_npu::causal_conv1d_update": ("out", "x"), "_C_ascend::npu_causal_conv1d_custom": ("output",)}
_GATHERS = {
    "npu::npu_gather_pa_kv_cache": ("block_tables", "seq_lens", "seq_offset", "is_seq_lens_cumsum"),
    "atb::npu_paged_cache_load.out": ("block_table", "context_lens", "seq_starts", "cumsum"),
}

TOUCHED: dict[str, Callable[[Arguments], Touched | None]] = {
    **_UPDATES,
    **{name: partial(_gathered_blocks, *names) for name, names in _GATHERS.items()},
    **{name: _atb_blocks for name in PORTABLE if "_npu_paged_attention" in name},
    **{
        name: partial(_fused_blocks, "actual_seq_kvlen" if "_v2" in name else "actual_seq_lengths_kv")
        for name in PORTABLE
        if "npu_fused_infer_attention_score" in name
    },
}
"""For each operator that takes a cache, what a call touches. It is None for a call that uses no cache."""


def _host_arguments(arguments: Arguments, touched: Touched | None) -> Arguments:
    ready = {}
    if touched and "value" in touched.caches and same_tensor(arguments["key"], arguments["value"]):
        # MLA's values are its keys, which need to travel only once.
        ready = replace(touched, caches=[key for key in touched.caches if key != "value"]).fetch(arguments)
        ready["value"] = ready["key"]
    elif touched:
        ready = touched.fetch(arguments)
    return {key: ready[key] if key in ready else _to_host(value) for key, value in arguments.items()}


def _on_touched_blocks(name: str, /, *args: Any, **kwargs: Any) -> Any:
    arguments = bound(name, args, kwargs)
    touched = TOUCHED[name](arguments)
    host = _host_arguments(arguments, touched)
    result = PORTABLE[name](**host)
    if name in _GATHERS:
        outputs = ["key", "value"]
    else:
        outputs = [key for key in _OUTPUTS.get(name, ("out",)) if arguments.get(key) is not None][:1]
    originals = {}
    for key in outputs:
        # Fused attention has a pair of outputs.
        for target, source in zip(tree_leaves(arguments[key]), tree_leaves(host[key]), strict=True):
            originals[id(source)] = target.copy_(source)
    if touched and name in _UPDATES:
        touched.store(host, arguments)
        originals |= {id(host[key]): arguments[key] for key in touched.caches}
    device = next(value.device for value in arguments.values() if isinstance(value, Tensor))
    return tree_map_only(Tensor, lambda x: originals[id(x)] if id(x) in originals else x.to(device), result)


HOST: dict[str, Callable[..., Any]] = {name: partial(_on_touched_blocks, name) for name in TOUCHED}
