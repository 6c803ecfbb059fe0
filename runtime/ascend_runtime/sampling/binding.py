"""`rejection_sample`, with whatever signature the installed vLLM gives it.

vllm-ascend swaps in a copy with a fixed signature, which fails whenever vLLM adds an argument.
"""

import ast
import functools
import inspect
import sys
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_defaults, require_one_of
from ascend_runtime.sampling.rejection import Drafts, accept_drafts

_NAME = "rejection_sample"
_GREEDY_TEMPERATURE = 0


@functools.cache
def _declared(module: ModuleType) -> tuple[list[str], dict[str, object]]:
    """Read the positional names and literal defaults from the source, since the function was replaced."""
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef) and node.name == _NAME:
            names = [argument.arg for argument in node.args.args]
            defaults = [
                *zip(reversed(names), reversed(node.args.defaults), strict=False),
                *zip((argument.arg for argument in node.args.kwonlyargs), node.args.kw_defaults, strict=True),
            ]
            return names, {name: value.value for name, value in defaults if isinstance(value, ast.Constant)}
    raise NotImplementedError(f"{module.__name__} defines no {_NAME}, so the portable one cannot stand in.")


def refuse_ascend_options(sampler: str, *options: str) -> None:
    """Refuse these options of vllm-ascend's configuration, which would change the result of sampling."""
    config = getattr(sys.modules.get("vllm_ascend.ascend_config"), "_ASCEND_CONFIG", None)
    for owner in (config, getattr(config, "rejection_sampler_config", None)):
        for option in options:
            require_one_of(sampler, option, bool(getattr(owner, option, False)), (False,))


def rejection_sample(*args: Any, **kwargs: Any) -> Tensor:
    names, defaults = _declared(sys.modules["vllm.v1.sample.rejection_sampler"])
    if len(args) > len(names):
        raise TypeError(f"{_NAME}() takes {len(names)} positional arguments but {len(args)} were given")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    refuse_ascend_options(_NAME, "enable_reduce_sample", "enable_block_verify", "enable_entropy_verify")
    drafts = Drafts(*map(given.pop, ("draft_token_ids", "num_draft_tokens", "max_spec_len", "draft_probs")))
    bonus_tokens, metadata = given.pop("bonus_token_ids"), given.pop("sampling_metadata")
    # Older releases pass probabilities.
    has_logits = "target_logits" in given
    target = given.pop("target_logits" if has_logits else "target_probs")
    if isinstance(target, tuple):  # vllm-ascend adds indices, which only `enable_reduce_sample` fills.
        target, given["target_indices"] = target
    rates = given.pop("synthetic_conditional_rates", None)
    if not given.pop("synthetic_mode", False):
        rates = None
    elif rates is None:
        raise ValueError("synthetic_mode needs synthetic_conditional_rates.")
    # `cu_num_draft_tokens` repeats `num_draft_tokens`.
    # `ori_target_logits` serves only `enable_entropy_verify`.
    for redundant in ("cu_num_draft_tokens", "ori_target_logits"):
        given.pop(redundant, None)
    require_defaults(_NAME, given, defaults)

    if metadata.all_greedy or metadata.all_random:
        greedy = bool(metadata.all_greedy)
    else:
        greedy = metadata.temperature[: len(drafts.counts)] == _GREEDY_TEMPERATURE
    if has_logits and not metadata.all_greedy:
        target = target.softmax(-1, dtype=torch.float32)
    return accept_drafts(drafts, target, bonus_tokens, greedy, metadata.generators, rates)
