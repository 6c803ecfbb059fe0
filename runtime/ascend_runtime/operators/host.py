"""The `host` tier of the operators that take a paged cache. Only the blocks that a call touches move.

The cache must be in ND format: `switchboard.formats` casts one that is not.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.fused_attention import paged_cache, same_tensor
from ascend_runtime.operators.kv_cache import PagedCache

Arguments = dict[str, Any]


def _to_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_host(item) for item in value]
    return value.cpu() if isinstance(value, Tensor) else value


class _Blocks:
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


def _bound(name: str, args: Sequence[Any], kwargs: Arguments) -> Arguments:
    return {**dict(zip(inspect.signature(PORTABLE[name]).parameters, args, strict=False)), **kwargs}


def _run(name: str, arguments: Arguments, ready: Arguments, written: Sequence[str]) -> Any:
    """Run on the CPU, with the arguments in `ready` already there, and copy the written ones back."""
    host = {key: ready[key] if key in ready else _to_host(value) for key, value in arguments.items()}
    result = PORTABLE[name](**host)
    for key in written:
        target, source = arguments[key], host[key]
        if not isinstance(target, Tensor):  # Fused attention has a pair of outputs.
            for part, found in zip(target, source, strict=True):
                part.copy_(found)
            return tuple(target)
        target.copy_(source)
    return result and tuple(tensor.to(arguments["query"].device) for tensor in result)


def _writer(name: str, slots_name: str, layout: Callable[[Arguments], PagedCache]) -> Callable[..., None]:
    def write(*args: Any, **kwargs: Any) -> None:
        arguments = _bound(name, args, kwargs)
        size, slots = layout(arguments).block_size, arguments[slots_name].cpu()
        blocks = _Blocks(slots[slots >= 0] // size)
        copies = {key: blocks.fetch(arguments[key]) for key in ("key_cache", "value_cache")}
        slots = torch.where(slots >= 0, blocks.renumber(slots // size) * size + slots % size, -1)
        _run(name, arguments, {**copies, slots_name: slots}, ())
        for key, copy in copies.items():
            blocks.store(copy, arguments[key])

    return write


def _stateful(
    name: str, caches: Sequence[str], slots_name: str, *outputs: str, in_blocks: bool = False
) -> Callable[..., Any]:
    """For an operator that updates some slots of its caches, and the first of `outputs` that it is given."""

    def update(*args: Any, **kwargs: Any) -> Any:
        arguments = _bound(name, args, kwargs)
        cache, slots = arguments[caches[0]], arguments.get(slots_name)
        size, ready = cache.shape[1] if in_blocks else 1, {}
        used = torch.arange(len(cache), device="cpu") if slots is None else slots.cpu() // size
        # Block 0 keeps its number, because some operators take it for padding.
        blocks = _Blocks(torch.cat((used[used >= 0], used.new_zeros(1))))
        if slots is not None:
            ready[slots_name] = torch.where(used >= 0, blocks.renumber(used) * size + slots.cpu() % size, -1)
        ready |= {key: blocks.fetch(arguments[key]) for key in caches}
        host = {key: ready[key] if key in ready else _to_host(value) for key, value in arguments.items()}
        result = PORTABLE[name](**host)
        for key in caches:
            blocks.store(host[key], arguments[key])
        given = [key for key in outputs if arguments.get(key) is not None][:1]
        for key in given:
            arguments[key].copy_(host[key])
        originals = {id(host[key]): arguments[key] for key in (*caches, *given)}
        return tree_map_only(
            Tensor, lambda x: originals[id(x)] if id(x) in originals else x.to(cache.device), result
        )

    return update


def _fetched(
    arguments: Arguments, caches: Sequence[str], table_name: str, lengths: Any, size: int
) -> Arguments:
    """Fetch the blocks that hold each sequence's first `lengths` tokens, with a table that points to them."""
    table = arguments[table_name].cpu()
    lengths = torch.as_tensor(lengths, device="cpu")[: len(table)]
    table = table[: len(lengths)]
    used = torch.arange(table.shape[1], device="cpu") * size < lengths.unsqueeze(1)
    blocks = _Blocks(table[used].clamp(min=0))
    return {
        table_name: blocks.renumber(table) * used,
        **{key: blocks.fetch(arguments[key]) for key in caches},
    }


def _atb_attention(name: str) -> Callable[..., None]:
    def attend(*args: Any, **kwargs: Any) -> None:
        arguments = _bound(name, args, kwargs)
        arguments.pop("workspace", None)
        size = PagedCache.of(arguments["key_cache"], arguments["num_kv_heads"]).block_size
        lengths = arguments["context_lens"].cpu()
        ready = _fetched(arguments, ("key_cache", "value_cache"), "block_table", lengths, size)
        _run(name, arguments, {**ready, "context_lens": lengths}, ("out",))

    return attend


def _fused_attention(name: str, lengths_name: str) -> Callable[..., Any]:
    def attend(*args: Any, **kwargs: Any) -> Any:
        arguments, ready = _bound(name, args, kwargs), {}
        arguments.pop("workspace", None)
        if arguments.get("block_table") is not None and arguments.get(lengths_name) is not None:
            size = paged_cache(arguments["key"]).block_size
            # MLA's values are its keys, which need to travel only once.
            shared = same_tensor(arguments["key"], arguments["value"])
            names = ("key", "key_rope") if shared else ("key", "key_rope", "value")
            caches = [cache for cache in names if arguments.get(cache) is not None]
            ready = _fetched(arguments, caches, "block_table", arguments[lengths_name], size)
            ready.setdefault("value", ready["key"])
        return _run(name, arguments, ready, ("out",) if "out" in arguments else ())

    return attend


def _gather(*args: Any, **kwargs: Any) -> None:
    name = "npu::npu_gather_pa_kv_cache"
    arguments = _bound(name, args, kwargs)
    ends = arguments["seq_lens"].cpu()
    if arguments.get("is_seq_lens_cumsum"):
        ends = ends.diff()
    if arguments.get("seq_offset") is not None:
        ends = ends + arguments["seq_offset"].cpu()
    size = PagedCache(arguments["key_cache"], nz=arguments["key"].dim() == 2).block_size
    ready = _fetched(arguments, ("key_cache", "value_cache"), "block_tables", ends, size)
    _run(name, arguments, ready, ("key", "value"))


def _load(
    *args: Any,
    key: Tensor,
    value: Tensor,
    seq_starts: Tensor | None = None,
    cumsum: bool = False,
    **kwargs: Any,
) -> tuple[Tensor, Tensor]:
    places = _bound("atb::npu_paged_cache_load.out", args, kwargs)
    tensors = (places[name] for name in ("key_cache", "value_cache", "block_table", "context_lens"))
    _gather(*tensors, key, value, seq_offset=seq_starts, is_seq_lens_cumsum=cumsum)
    return key, value


HOST: dict[str, Callable[..., Any]] = {
    "atb::_npu_reshape_and_cache": _writer(
        "atb::_npu_reshape_and_cache",
        "slot_indices",
        lambda call: PagedCache.of(call["key_cache"], call["key"].shape[1]),
    ),
    "npu::npu_scatter_pa_kv_cache": _writer(
        "npu::npu_scatter_pa_kv_cache",
        "slot_mapping",
        lambda call: PagedCache(call["key_cache"], nz=call.get("cache_mode", "PA_NZ") == "PA_NZ"),
    ),
    "npu::npu_gather_pa_kv_cache": _gather,
    "atb::npu_paged_cache_load.out": _load,
    **{
        name: _stateful(name, caches, slots, in_blocks=True)
        for name, caches, slots in (
            ("npu::npu_kv_rmsnorm_rope_cache", ("k_cache", "ckv_cache"), "index"),
            ("npu::npu_mla_prolog_v3", ("kv_cache", "kr_cache"), "cache_index"),
        )
    },
    **{
        name: _stateful(name, (states,), slots, *outputs)
        for name, states, slots, *outputs in (
            ("fla_npu::causal_conv1d_fn", "conv_states", "cache_indices"),
            ("fla_npu::causal_conv1d_update", "conv_state", "conv_state_indices", "out", "x"),
            ("fla_npu::recurrent_gated_delta_rule", "state", "ssm_state_indices"),
            ("_C_ascend::npu_causal_conv1d_310", "conv_states", "cache_indices"),
            ("_C_ascend::npu_causal_conv1d_custom", "conv_state", "cache_indices_opt", "output"),
            ("_C_ascend::npu_recurrent_gated_delta_rule", "state", "ssm_state_indices"),
            ("_C_ascend::npu_recurrent_gated_delta_rule_310", "state", "ssm_state_indices"),
        )
    },
    **{name: _atb_attention(name) for name in PORTABLE if "_npu_paged_attention" in name},
    **{
        name: _fused_attention(name, "actual_seq_kvlen" if "_v2" in name else "actual_seq_lengths_kv")
        for name in PORTABLE
        if "npu_fused_infer_attention_score" in name
    },
}
