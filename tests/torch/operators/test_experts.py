"""Each family's chain of MoE operators against the MoE blocks of `transformers`."""

from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3MoE
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeConfig, Qwen3MoeSparseMoeBlock

from tests.torch.operators.calls import int32, operator

EXPERTS, CHOSEN, HIDDEN = 8, 2, 32


@pytest.fixture
def block():
    sizes = {"hidden_size": HIDDEN, "moe_intermediate_size": 16, "num_experts": EXPERTS}
    config = Qwen3MoeConfig(num_experts_per_tok=CHOSEN, norm_topk_prob=True, **sizes)
    config._experts_implementation = "eager"
    block = Qwen3MoeSparseMoeBlock(config)
    for parameter in block.parameters():
        parameter.normal_(std=0.3)
    return block


def choose(family, logits):
    if family == "a2":
        return operator("moe_gating_top_k")(logits, CHOSEN, 1, 1, 1, 1, 0, False, 1.0, 1e-20)[:2]
    gating = operator("npu_moe_gating_top_k_softmax" if family == "310p" else "npu_moe_gating_top_k")
    weights, experts, _ = gating(logits, k=CHOSEN)
    return weights / weights.sum(1, keepdim=True), experts


def run_experts(block, rows, group_list, list_type, local=slice(None)):
    options = {"group_list": group_list, "group_list_type": list_type, "split_item": 2, "group_type": 0}
    first, second = (
        weight[local].transpose(1, 2) for weight in (block.experts.gate_up_proj, block.experts.down_proj)
    )
    (wide,) = operator("npu_grouped_matmul")([rows], [first], **options)
    return operator("npu_grouped_matmul")([operator("npu_swiglu")(wide)], [second], **options)[0]


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("family", ["310p", "a2", "a5"])
@pytest.mark.parametrize("tokens", [1, 13])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_qwen3_moe_block(block, family, tokens, ranks):
    x = torch.randn(tokens, HIDDEN)
    weights, experts = choose(family, x @ block.gate.weight.t())
    route = operator("npu_moe_init_routing_custom" if family == "a2" else "npu_moe_init_routing_v2")
    list_type, total = int(family != "310p"), 0
    for first in range(0, EXPERTS, EXPERTS // ranks):
        stop = first + EXPERTS // ranks
        options = {
            "expert_tokens_num_type": list_type,
            "active_expert_range": [first, stop],
            "quant_mode": -1,
        }
        rows, places, groups, _ = route(x, experts, active_num=tokens * CHOSEN, expert_num=EXPERTS, **options)
        here = (experts >= first) & (experts < stop)
        results = run_experts(block, rows, groups, list_type, slice(first, stop))
        results[here.sum() :] = torch.nan
        places = places.abs() if family == "a2" else places
        total += operator("npu_moe_token_unpermute")(results, places, weights * here)
    assert_close(total, block(x[None])[0])


def test_the_all_to_all_permutation(block):
    x = torch.randn(13, HIDDEN)
    weights, experts = choose("a2", x @ block.gate.weight.t())
    rows, places = operator("npu_moe_token_permute")(x, experts, 13 * CHOSEN)
    results = run_experts(block, rows, experts.flatten().bincount(minlength=EXPERTS), 1)
    assert_close(operator("npu_moe_token_unpermute")(results, places, weights), block(x[None])[0])
    assert_close(operator("npu_moe_token_unpermute")(rows, places), x.repeat_interleave(CHOSEN, 0))


def test_grouped_sigmoid_gating_as_in_deepseek():
    logits, bias = torch.randn(20, 32), torch.rand(32)
    router = SimpleNamespace(n_group=4, n_routed_experts=32, topk_group=2, top_k=5, norm_topk_prob=True)
    router.gate, router.routed_scaling_factor = SimpleNamespace(e_score_correction_bias=bias), 2.5
    experts, weights = DeepseekV3MoE.route_tokens_to_experts(router, logits)
    ours, our_experts, _ = operator("moe_gating_top_k")(logits, 5, 2, 4, 1, 1, 1, False, 2.5, 1e-20, bias)
    zeros = torch.zeros_like(logits)
    assert_close(zeros.scatter(1, our_experts.long(), ours), zeros.scatter(1, experts, weights))


def test_routing_is_stable_and_carries_the_scales():
    x, experts = torch.tensor([[1.0], [2.0], [4.0]]), int32([[3, 1], [1, 0], [2, 1]])
    route, options = operator("npu_moe_init_routing_v2"), {"expert_num": 4, "active_expert_range": [1, 4]}
    rows, places, ends, scales = route(x, experts, scale=x[:, 0] * 10, **options)
    assert rows[:5, 0].tolist() == [1, 2, 4, 4, 1]
    assert (places.tolist(), ends.tolist()) == ([4, 0, 1, -1, 3, 2], [3, 4, 5])
    assert scales[:5].tolist() == [10, 20, 40, 40, 10]
    rows, sources, _, scales = route(x, experts, quant_mode=1, row_idx_type=1, **options)
    assert sources[:5].tolist() == [1, 2, 5, 4, 0]
    assert_close(rows[:5, 0] * scales[:5], torch.tensor([1.0, 2, 4, 4, 1]))


@pytest.mark.usefixtures("either_path")
def test_grouped_matmul_adds_each_experts_bias():
    x, weight, bias = torch.randn(3, 4), torch.randn(2, 4, 5), torch.randn(2, 5)
    options = {"group_list": torch.tensor([1, 3]), "split_item": 2, "group_type": 0}
    expected = torch.cat((x[:1] @ weight[0] + bias[0], x[1:] @ weight[1] + bias[1]))
    assert_close(operator("npu_grouped_matmul")([x], [weight], bias=[bias], **options), [expected])
