"""Mixture of experts: choosing each token's experts, sorting tokens by expert, and gathering them again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import Dtype, require_one_of, require_unset
from ascend_runtime.operators.quantisation import quantise_rows

Gating = tuple[Tensor, Tensor, Tensor]
Routing = tuple[Tensor, Tensor, Tensor, Tensor]


def _best(scores: Tensor, count: int) -> Tensor:
    """Ties go to the lowest index on every device, which `topk` does not promise."""
    return scores.sort(dim=-1, descending=True, stable=True).indices[..., :count]


def gating_top_k_softmax(x: Tensor, finished: Tensor | None = None, k: int = 1) -> Gating:
    require_unset("npu_moe_gating_top_k_softmax", finished=finished)
    probabilities = x.float().softmax(-1)
    experts = _best(probabilities, k)
    rows = torch.arange(experts.numel(), dtype=torch.int32, device=x.device).view(k, -1).t()
    weights = probabilities.gather(-1, experts).to(x.dtype)
    return weights, experts.to(torch.int32).contiguous(), rows.reshape(experts.shape).contiguous()


def gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
    **tail: object,
) -> Gating:
    """The third result is filled whatever `out_flag` says: without the flag it is undefined."""
    name = "npu_moe_gating_top_k"
    require_unset(name, **tail)
    for option, value in (
        ("group_select_mode", group_select_mode),
        ("renorm", renorm),
        ("norm_type", norm_type),
    ):
        require_one_of(name, option, value, (0, 1))
    sigmoid = norm_type == 1
    probabilities = x.float().sigmoid() if sigmoid else x.float().softmax(-1)
    scores = probabilities if bias is None else probabilities + bias
    if k_group < group_count:
        groups = scores.unflatten(-1, (group_count, -1))
        group_scores = groups.topk(1 + group_select_mode).values.sum(-1)
        penalty = torch.full_like(group_scores, -torch.inf).scatter_(-1, _best(group_scores, k_group), 0.0)
        scores = (groups + penalty.unsqueeze(-1)).flatten(-2)
    experts = _best(scores, k)
    weights = probabilities.gather(-1, experts)
    if sigmoid or renorm:
        weights = weights / (weights.sum(-1, keepdim=True) + eps)
    return (weights * routed_scaling_factor).to(x.dtype), experts.to(torch.int32).contiguous(), probabilities


def custom_gating_top_k(
    x: Tensor,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    out_flag: bool,
    routed_scaling_factor: float,
    eps: float,
    bias_opt: Tensor | None = None,
) -> Gating:
    return gating_top_k(
        x,
        k,
        bias=bias_opt,
        k_group=k_group,
        group_count=group_count,
        group_select_mode=group_select_mode,
        renorm=renorm,
        norm_type=norm_type,
        out_flag=out_flag,
        routed_scaling_factor=routed_scaling_factor,
        eps=eps,
    )


def _sorted_order(experts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the stable order of the flattened ids, and its inverse. An NPU sorts integers slowly."""
    order = experts.flatten().float().sort(stable=True).indices
    places = torch.arange(len(order), device=order.device)
    return order, torch.empty_like(order).scatter_(0, order, places)


def init_routing(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    expert_num: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
    x_dtype: Dtype = None,
) -> Routing:
    """The counts are filled whatever `expert_tokens_num_flag` says: 310P's engine reads them without it.

    `expert_capacity` has a meaning only when tokens are dropped.
    """
    name = "npu_moe_init_routing_v2"
    require_unset(name, offset=offset, x_dtype=x_dtype)
    require_one_of(name, "drop_pad_mode", drop_pad_mode, (0,))
    require_one_of(name, "expert_tokens_num_type", expert_tokens_num_type, (0, 1))
    require_one_of(name, "quant_mode", quant_mode, (-1, 1))
    require_one_of(name, "row_idx_type", row_idx_type, (0, 1))
    if 0 < active_num < expert_idx.numel():
        raise NotImplementedError(f"The portable {name} does not implement an active_num that drops tokens.")
    first, stop = active_expert_range or (0, expert_num)
    if stop <= first:
        raise ValueError(f"{name} needs expert_num or active_expert_range.")
    if quant_mode == 1:
        require_unset(f"{name} with quant_mode=1", scale=scale)
        x, scale = quantise_rows(x)
    experts = expert_idx.flatten()
    inactive = (experts < first) | (experts >= stop)
    order, places = _sorted_order(experts.masked_fill(inactive, stop))
    tokens = order // expert_idx.shape[1]
    counts = (experts == torch.arange(first, stop, device=x.device).unsqueeze(1)).sum(1)
    return (
        x.index_select(0, tokens),
        (order if row_idx_type == 1 else places.masked_fill(inactive, -1)).to(torch.int32),
        counts if expert_tokens_num_type == 1 else counts.cumsum(0),
        x.new_zeros(len(order), dtype=torch.float32) if scale is None else scale.index_select(0, tokens),
    )


def custom_init_routing(x: Tensor, expert_idx: Tensor, *, quant_mode: int = 0, **options: Any) -> Routing:
    """vllm-ascend's own build of the operator differs in one default."""
    return init_routing(x, expert_idx, quant_mode=quant_mode, **options)


def token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None, padded_mode: bool = False
) -> tuple[Tensor, Tensor]:
    require_one_of("npu_moe_token_permute", "padded_mode", padded_mode, (False,))
    order, places = _sorted_order(indices)
    per_token = indices.shape[1] if indices.dim() == 2 else 1
    return tokens.index_select(0, order[: num_out_tokens or None] // per_token), places.to(torch.int32)


def token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] | None = None,
) -> Tensor:
    """The restore shape has a meaning only in padded mode."""
    require_one_of("npu_moe_token_unpermute", "padded_mode", padded_mode, (False,))
    rows = permuted_tokens.index_select(0, sorted_indices.clamp(min=0))
    # Rows of experts on other ranks are undefined, and may hold NaN. They have index -1, or weight 0.
    absent = sorted_indices < 0
    if probs is None:
        return rows.masked_fill(absent.unsqueeze(1), 0)
    rows = rows.float().masked_fill((absent | (probs.flatten() == 0)).unsqueeze(1), 0)
    return (rows.view(*probs.shape, rows.shape[1]) * probs.unsqueeze(2)).sum(1).to(permuted_tokens.dtype)
