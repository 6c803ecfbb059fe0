"""Norms, activations, rotary embeddings and top-k against `transformers`."""

from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from transformers import TopKLogitsWarper, TopPLogitsWarper
from transformers.activations import ACT2FN
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.gptj import modeling_gptj as gptj
from transformers.models.llama import modeling_llama as llama
from transformers.models.qwen2_vl.modeling_qwen2_vl import apply_multimodal_rotary_pos_emb

from tests.torch.operators.calls import operator

TOKENS, HEAD = 9, 16


def norm(kind):
    layer = kind(32, eps=0.01)
    layer.weight.normal_()
    return layer


def test_rms_norm():
    layer, x = norm(llama.LlamaRMSNorm), torch.randn(3, 5, 32)
    y, rstd = operator("npu_rms_norm")(x, layer.weight, 0.01)
    assert_close(y, layer(x))
    assert_close(x * rstd * layer.weight, layer(x))


def test_rms_norm_does_not_overflow_in_half_precision():
    layer, x = norm(llama.LlamaRMSNorm).half(), torch.randn(3, 32).half() * 3000
    assert_close(operator("npu_rms_norm")(x, layer.weight, 0.01)[0], layer(x), atol=4e-3, rtol=2e-3)


def test_gemma_rms_norm():
    layer, x = norm(GemmaRMSNorm), torch.randn(5, 32)
    assert_close(operator("npu_gemma_rms_norm")(x, layer.weight, 0.01)[0], layer(x))


def test_add_rms_norm_returns_the_residual_third():
    layer, (x, residual), bias = norm(llama.LlamaRMSNorm), torch.randn(2, 5, 32), torch.randn(32)
    y, _, total = operator("npu_add_rms_norm")(x, residual, layer.weight, 0.01)
    assert_close((y, total), (layer(x + residual), x + residual))
    y, _, total = operator("npu_add_rms_norm_bias")(x, residual, layer.weight, bias, 0.01)
    assert_close((y, total), (layer(x + residual) + bias, x + residual))


def test_swiglu():
    mlp, x = llama.LlamaMLP(llama.LlamaConfig(hidden_size=32, intermediate_size=24)), torch.randn(5, 32)
    both = torch.cat((mlp.gate_proj(x), mlp.up_proj(x)), -1)
    assert_close(mlp.down_proj(operator("npu_swiglu")(both)), mlp(x))
    assert_close(mlp.down_proj(operator("npu_swiglu")(both.t(), 0).t()), mlp(x))


def test_swiglu_refuses_an_odd_width():
    with pytest.raises(ValueError, match="even size"):
        operator("npu_swiglu")(torch.ones(2, 5))


def test_clipped_swiglu():
    x = torch.randn(5, 32) * 8
    expected = GptOssExperts._apply_gate(SimpleNamespace(limit=7.0, alpha=1.702), x)
    assert_close(operator("npu_clipped_swiglu")(x), expected)
    halves = torch.cat((x[:, ::2], x[:, 1::2]), 1)
    assert_close(operator("npu_clipped_swiglu")(halves, interleaved=False), expected)


def test_fast_gelu():
    x = torch.randn(5, 32)
    assert_close(operator("npu_fast_gelu")(x), ACT2FN["quick_gelu"](x))


def rotated(x, cos, sin, neox):
    """`x` is `[tokens, heads, head]`, and the angles `[tokens, head / 2]`."""
    if not neox:
        return gptj.apply_rotary_pos_emb(x[None], sin[None], cos[None])[0]
    return llama.apply_rotary_pos_emb(x, x, cos.repeat(1, 2), sin.repeat(1, 2))[0]


@pytest.mark.parametrize("neox", [True, False])
@pytest.mark.parametrize("width", [HEAD, HEAD // 2])
def test_rotary_from_positions(neox, width):
    cache, positions = torch.randn(50, width), torch.randint(50, (TOKENS,))
    # Slices of one fused projection, as in the engine.
    query, key, value = torch.randn(TOKENS, 8 * HEAD).split([4 * HEAD, 2 * HEAD, 2 * HEAD], 1)
    expected = [x.clone() for x in (query, key, value)]
    for x in expected[:2]:
        part = x.view(TOKENS, -1, HEAD)[..., :width]
        part.copy_(rotated(part, *cache[positions].chunk(2, 1), neox))
    mode = "half" if neox else "interleave"
    returned = operator("npu_mrope")(
        positions, query, key, cache, HEAD, mrope_section=[0, 0, 0], rotary_mode=mode
    )
    assert_close(returned, expected[:2])
    operator("_npu_rotary_embedding")(positions, query, key, HEAD, cache, neox)
    assert_close([query, key, value], expected)


@pytest.mark.parametrize("neox", [True, False])
def test_rotary_from_angles(neox):
    query, key = torch.randn(1, TOKENS, 4, HEAD), torch.randn(1, TOKENS, 2, HEAD)
    angles = torch.randn(2, TOKENS, HEAD // 2)
    expected = [rotated(x[0], *angles, neox)[None] for x in (query, key)]
    full = angles.repeat(1, 1, 2) if neox else angles.repeat_interleave(2, 2)
    cos, sin = full.view(2, 1, TOKENS, 1, HEAD)
    mode = "half" if neox else "interleave"
    assert_close(operator("npu_rotary_mul")(query, cos, sin, mode), expected[0])
    assert_close(operator("npu_apply_rotary_pos_emb")(query, key, cos, sin, rotary_mode=mode), expected)
    assert_close([query, key], expected)


def test_mrope_takes_each_section_from_its_own_positions():
    cache, positions, sections = torch.randn(50, HEAD), torch.randint(50, (3, TOKENS)), [2, 3, 3]
    query, key = torch.randn(TOKENS, 4 * HEAD), torch.randn(TOKENS, 2 * HEAD)
    cos, sin = (half.repeat(1, 1, 2)[:, None] for half in cache[positions].chunk(2, -1))
    heads = (x.view(1, TOKENS, -1, HEAD).transpose(1, 2) for x in (query, key))
    expected = [
        x[0].transpose(0, 1).flatten(1) for x in apply_multimodal_rotary_pos_emb(*heads, cos, sin, sections)
    ]
    assert_close(operator("npu_mrope")(positions, query, key, cache, HEAD, mrope_section=sections), expected)


@pytest.mark.parametrize("name", ["npu_top_k_top_p", "npu_apply_top_k_top_p"])
@pytest.mark.parametrize(("use_k", "use_p"), [(True, True), (True, False), (False, True)])
def test_top_k_then_top_p(name, use_k, use_p):
    logits, ks, ps = torch.randn(5, 300) * 2, [1, 7, 50, 300, 20], [0.9, 0.6, 0.3, 1.0, 1e-9]
    expected = []
    for row, k, p in zip(logits.split(1), ks, ps, strict=True):
        row = TopKLogitsWarper(k)(None, row) if use_k else row
        expected.append(TopPLogitsWarper(p)(None, row) if use_p else row)
    p, k = torch.tensor(ps) if use_p else None, torch.tensor(ks, dtype=torch.int32) if use_k else None
    assert_close(operator(name)(logits, p, k), torch.cat(expected))
