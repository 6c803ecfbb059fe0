"""MLA's operators, called as the engine calls them, against the attention layer of `transformers`."""

import pytest
import torch
from torch.testing import assert_close
from transformers import DeepseekV3Config
from transformers.models.deepseek_v3.modeling_deepseek_v3 import (
    DeepseekV3Attention,
    DeepseekV3RotaryEmbedding,
)

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.host import HOST
from ascend_runtime.operators.pages import put, take
from tests.torch.operators.calls import int32, operator

HIDDEN, HEADS, RANK, HEAD, ROPE, VALUE, BLOCK, TOKENS = 48, 4, 32, 8, 16, 12, 8, 21
TABLE = int32([[4, 1, 3, -1]])
SLOTS = TABLE[0, torch.arange(TOKENS) // BLOCK].long() * BLOCK + torch.arange(TOKENS) % BLOCK
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


class Layer:
    """One sequence through one layer. Its caches lie in one padded page, whose unused slots hold NaN."""

    def __init__(self, nz=False):
        sizes = {
            "kv_lora_rank": RANK,
            "qk_nope_head_dim": HEAD,
            "qk_rope_head_dim": ROPE,
            "v_head_dim": VALUE,
        }
        heads = {"num_attention_heads": HEADS, "num_key_value_heads": HEADS}
        config = DeepseekV3Config(
            hidden_size=HIDDEN, q_lora_rank=24, attn_implementation="eager", **sizes, **heads
        )
        self.theirs = theirs = DeepseekV3Attention(config, 0)
        for weight in theirs.parameters():
            weight.normal_(0, 0.3)
        self.x, self.nz = torch.randn(TOKENS, HIDDEN), nz
        angles = DeepseekV3RotaryEmbedding(config)(self.x, torch.arange(TOKENS)[None])
        self.expected = theirs(self.x[None], angles, torch.full((TOKENS, TOKENS), -torch.inf).triu(1))[0][0]
        self.cos, self.sin = (angle.view(TOKENS, 1, 1, ROPE) for angle in angles)
        self.up_key, self.up_value = theirs.kv_b_proj.weight.view(HEADS, -1, RANK).split([HEAD, VALUE], 1)
        pages = torch.full((6, BLOCK * (RANK + ROPE + 4)), torch.nan).split(
            [BLOCK * n for n in (4, RANK, ROPE)], 1
        )
        self.latents, self.tails = (page.view(6, BLOCK, 1, -1) for page in pages[1:])

    def queries(self):
        theirs = self.theirs
        rows = theirs.q_b_proj(theirs.q_a_layernorm(theirs.q_a_proj(self.x))).view(TOKENS, HEADS, 1, -1)
        return rows[:, :, 0, :HEAD], operator("npu_interleave_rope")(rows[..., HEAD:], self.cos, self.sin)[
            :, :, 0
        ]

    def write(self):
        kv = self.theirs.kv_a_proj_with_mqa(self.x).view(TOKENS, 1, 1, -1)
        return operator("npu_kv_rmsnorm_rope_cache")(
            *(kv, self.theirs.kv_a_layernorm.weight, self.cos, self.sin, SLOTS, self.tails, self.latents),
            epsilon=1e-6,
            cache_mode="PA_NZ" if self.nz else "PA",
            is_output_kv=True,
        )

    def prolog(self, **changes):
        theirs = self.theirs
        arguments = {
            "token_x": self.x,
            "weight_dq": theirs.q_a_proj.weight.T,
            "weight_uq_qr": theirs.q_b_proj.weight.T,
            "weight_uk": self.up_key,
            "weight_dkv_kr": theirs.kv_a_proj_with_mqa.weight.T,
            "rmsnorm_gamma_cq": theirs.q_a_layernorm.weight,
            "rmsnorm_gamma_ckv": theirs.kv_a_layernorm.weight,
            "rope_sin": self.sin.view(TOKENS, -1),
            "rope_cos": self.cos.view(TOKENS, -1),
            "kv_cache": self.latents,
            "kr_cache": self.tails,
            "cache_index": SLOTS,
            "rmsnorm_epsilon_cq": 1e-6,
            "rmsnorm_epsilon_ckv": 1e-6,
        }
        return operator("npu_mla_prolog_v3")(**arguments | changes)[:2]

    def decode(self, query, query_rope, layout, count=3, tier=PORTABLE):
        """The last tokens, as drafts of one sequence or one for each of several, and a row of padding."""
        query, query_rope = (torch.cat((x[-count:], x[:1])) for x in (query, query_rope))
        if layout == "TND_NTD":
            lengths = {
                "actual_seq_qlen": [count, count + 1],
                "actual_seq_kvlen": [TOKENS, 0],
                "sparse_mode": 3,
            }
        else:
            lengths = {"actual_seq_kvlen": [*range(TOKENS - count + 1, TOKENS + 1), 0]}
            query, query_rope = (x.unsqueeze(layout.index("S")) for x in (query, query_rope))
        shape = (6, 1, -1, BLOCK, 16) if self.nz else (6, 1, BLOCK, -1)
        latents, out = self.latents.view(shape), [torch.empty(HEADS, count + 1, RANK), torch.empty(count + 1)]
        tier["npu::npu_fused_infer_attention_score_v2.out"](
            *(query, latents, latents),
            query_rope=query_rope,
            key_rope=self.tails.view(shape),
            num_query_heads=HEADS,
            num_key_value_heads=1,
            input_layout=layout,
            softmax_scale=self.theirs.scaling,
            block_table=TABLE.expand(count + 1, -1),
            block_size=BLOCK,
            out=out,
            **lengths,
        )
        assert not out[0][:, count].any()
        rows = operator("npu_transpose_batchmatmul")(out[0], self.up_value.mT, perm_y=(1, 0, 2))
        return self.theirs.o_proj(rows.flatten(1))[:count]


@pytest.mark.parametrize(("layout", "nz"), [("BNSD_NBSD", False), ("TND_NTD", False), ("BSND_NBSD", True)])
@pytest.mark.parametrize("tier", [PORTABLE, HOST], ids=["torch", "host"])
def test_decode(layout, nz, tier):
    layer = Layer(nz)
    tails, latents, _, _ = layer.write()
    assert tails is layer.tails
    assert latents is layer.latents
    plain, rotated = layer.queries()
    absorbed = torch.einsum("thd,hdr->thr", plain, layer.up_key)
    assert_close(layer.decode(absorbed, rotated, layout, tier=tier), layer.expected[-3:], **CLOSE)


def test_decode_behind_the_prolog():
    layer = Layer()
    assert_close(layer.decode(*layer.prolog(), "BNSD_NBSD"), layer.expected[-3:], **CLOSE)


def test_the_prolog_with_int8_weights_is_close_to_that_without():
    def int8(x, dim):
        scale = x.abs().amax(dim, keepdim=True) / 127
        return (x / scale).round().to(torch.int8), scale

    layer, arguments = Layer(), {"weight_quant_mode": 2}
    arguments["token_x"], arguments["dequant_scale_x"] = int8(layer.x, 1)
    for name, linear in (("dq", "q_a_proj"), ("uq_qr", "q_b_proj"), ("dkv_kr", "kv_a_proj_with_mqa")):
        weight = getattr(layer.theirs, linear).weight.T
        arguments[f"weight_{name}"], arguments[f"dequant_scale_w_{name}"] = int8(weight, 0)
    error = layer.decode(*layer.prolog(**arguments), "BNSD_NBSD") - layer.expected[-3:]
    assert 0 < error.norm() < 0.03 * layer.expected[-3:].norm()


def test_a_chunked_prefill_merges_its_own_keys_with_those_of_the_cache():
    layer, done = Layer(), 13
    _, _, tails, latents = layer.write()
    plain, rotated = (x[done:] for x in layer.queries())

    def attend(latents, tails, **options):
        key, value = layer.theirs.kv_b_proj(latents).view(-1, HEADS, HEAD + VALUE).split([HEAD, VALUE], -1)
        out, sums = operator("npu_fused_infer_attention_score")(
            *(plain, key, value),
            query_rope=rotated,
            key_rope=tails.view(-1, 1, ROPE).expand(-1, HEADS, -1),
            actual_seq_lengths=[len(plain)],
            actual_seq_lengths_kv=[len(key)],
            num_heads=HEADS,
            scale=layer.theirs.scaling,
            input_layout="TND",
            softmax_lse_flag=True,
            **options,
        )
        assert sums.shape == (len(plain), HEADS, 1)
        return sums.flatten(), out.flatten(0, 1)

    parts = [attend(latents[done:], tails[done:], sparse_mode=3)]
    for start, count in ((0, BLOCK), (BLOCK, done - BLOCK), (2 * BLOCK, 0)):
        rows = {"key": torch.empty(count, 1, RANK), "value": torch.empty(count, 1, ROPE)}
        places = layer.latents, layer.tails, TABLE, int32([count])
        parts.append(
            attend(*operator("npu_paged_cache_load.out")(*places, seq_starts=int32([start]), **rows))
        )
    out, _ = operator("npu_attention_update")(*zip(*parts, strict=True), 0)
    assert_close(layer.theirs.o_proj(out.view(len(plain), -1)), layer.expected[done:], **CLOSE)


def test_a_part_with_no_keys_has_no_weight_whichever_infinity_marks_it():
    sums, out = torch.tensor([[0.5, 0.5], [torch.inf, -torch.inf]]), torch.randn(2, 2, 8)
    out[1] = torch.nan
    assert_close(operator("npu_attention_update")(sums.unbind(), out.unbind(), 1), (out[0], sums[0]))


def test_a_strided_cache_is_indexed_through_contiguous_memory(monkeypatch):
    """An NPU would copy all of a strided view to index it."""
    memory = torch.randn(5, 40)
    cache, expected, rows = memory[:, 4:28].view(5, 2, 12), memory.clone(), torch.randn(3, 2, 12)
    expected[[4, 1], 4:28] = rows[[0, 2]].flatten(1)
    indexed = []
    for name in ("index_select", "index_put_"):
        method = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda x, *rest, m=method: indexed.append(x) or m(x, *rest))
    put(cache, int32([4, -1, 1]), rows)
    assert_close(take(cache, int32([1, 4])), rows[[2, 0]])
    assert [tensor.is_contiguous() for tensor in indexed] == [True, True]
    assert_close(memory, expected)
