"""Attention against `scaled_dot_product_attention`, on caches whose unused slots hold NaN."""

import random
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.testing import assert_close
from transformers.models.gpt_oss.modeling_gpt_oss import eager_attention_forward

from ascend_runtime.operators import PORTABLE, attention
from ascend_runtime.operators.host import HOST
from tests.torch.operators.calls import int32, operator

HEADS, KV_HEADS, HEAD, BLOCK, SCALE = 6, 2, 16, 8, 0.3
ATB = {"num_heads": HEADS, "num_kv_heads": KV_HEADS, "scale_value": SCALE}


@pytest.fixture(params=["whole", "in pieces"], autouse=True)
def _budget(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(attention, "_budget", lambda device: 1500)


def nz(mask):
    mask = pad(mask, (0, -mask.shape[1] % 16, 0, -mask.shape[0] % 16))
    return mask.view(1, len(mask), -1, 16).transpose(1, 2).contiguous()


def triangle(size, value=-torch.inf):
    return torch.full((size, size), value).triu(1)


class Batch:
    def __init__(self, queries, contexts):
        self.queries, self.contexts = queries, contexts
        self.query = torch.randn(sum(queries), HEADS, HEAD)
        self.key, self.value = torch.randn(2, sum(contexts), KV_HEADS, HEAD)
        self.out = torch.full_like(self.query, torch.nan)
        needed = [-(-context // BLOCK) for context in contexts]
        self.blocks = (torch.randperm(sum(needed)) + 1).split(needed)
        self.table = torch.stack(
            [pad(row, (0, max(needed) + 1 - len(row)), value=-1) for row in self.blocks]
        ).int()

    @classmethod
    def random(cls, seed, most_queries):
        draw = random.Random(seed)
        queries = [draw.choice([1, 1, min(3, most_queries), most_queries]) for _ in range(draw.randint(1, 7))]
        return cls(queries, [count + draw.choice([0, 1, BLOCK - 1, BLOCK, 30]) for count in queries])

    def cache(self, rows, layout):
        cache = torch.full((sum(map(len, self.blocks)) + 2, BLOCK, KV_HEADS, HEAD), torch.nan)
        for blocks, tokens in zip(self.blocks, rows.split(self.contexts), strict=True):
            for position, token in enumerate(tokens):
                cache[blocks[position // BLOCK], position % BLOCK] = token
        if layout == "nz":
            return cache.view(len(cache), BLOCK, -1, 16).transpose(1, 2).contiguous()
        return cache.flatten(2) if layout == "flat" else cache

    def paged(self, layout):
        return {
            "query": self.query,
            "key_cache": self.cache(self.key, layout),
            "value_cache": self.cache(self.value, layout),
            "block_table": self.table,
            "context_lens": int32(self.contexts),
            "out": self.out,
            **ATB,
        }

    def packed(self):
        tensors = {"query": self.query, "key": self.key, "value": self.value, "out": self.out}
        return {**tensors, "seq_len": int32(self.queries), **ATB}

    def expected(self, causal=True, window=10**6, sinks=None):
        results = []
        parts = self.query.split(self.queries), self.key.split(self.contexts), self.value.split(self.contexts)
        for sequence in zip(*parts, strict=True):
            query, key, value = (x.transpose(0, 1)[None] for x in sequence)
            seen, shift = (
                torch.ones(query.shape[2], key.shape[2], dtype=torch.bool),
                key.shape[2] - query.shape[2],
            )
            seen = seen.tril(shift).triu(shift - window) if causal else seen
            if sinks is None:
                out = scaled_dot_product_attention(query, key, value, seen, scale=SCALE, enable_gqa=True)
                results.append(out[0].transpose(0, 1))
            else:
                layer = SimpleNamespace(num_key_value_groups=HEADS // KV_HEADS, sinks=sinks, training=False)
                results.append(
                    eager_attention_forward(layer, query, key, value, seen.float().log(), SCALE)[0][0]
                )
        return torch.cat(results)


@pytest.mark.parametrize(
    ("name", "mask", "causal"),
    [
        ("_npu_flash_attention", nz(triangle(64)), True),
        ("_npu_flash_attention", nz(torch.zeros(64, 64)), False),
        ("_npu_flash_attention_v3", nz(triangle(16)), True),
        ("_npu_flash_attention_v3", nz(torch.zeros(16, 16)), False),
        ("_npu_flash_attention_unpad", None, False),
        ("_npu_flash_attention_unpad_v2", None, False),
    ],
)
def test_prefill(name, mask, causal):
    batch = Batch([5, 1, 0, 50, 17], [5, 1, 0, 50, 17])
    operator(name)(**batch.packed(), **({} if mask is None else {"mask": mask}))
    assert_close(batch.out, batch.expected(causal))


def test_heads_may_lie_side_by_side_in_one_row():
    batch = Batch([5, 3], [5, 3])
    flat = {name: getattr(batch, name).flatten(1) for name in ("query", "key", "value", "out")}
    operator("_npu_flash_attention_unpad")(**{**batch.packed(), **flat})
    assert_close(batch.out, batch.expected(causal=False))


def test_prefill_padded_past_the_end_of_its_mask():
    batch = Batch([20], [20])
    operator("_npu_flash_attention")(**batch.packed(), mask=nz(triangle(16)))
    assert_close(batch.out[:16], batch.expected()[:16])
    assert batch.out.isfinite().all()


@pytest.mark.parametrize("layout", ["nd", "nz"])
@pytest.mark.parametrize(
    ("tier", "either_path"),
    [(PORTABLE, "eager"), (PORTABLE, "capturing"), (HOST, "eager")],
    ids=["torch", "capturing", "host"],
    indirect=["either_path"],
)
@pytest.mark.usefixtures("either_path")
class TestPaged:
    def test_decode(self, layout, tier):
        for seed in range(8):
            batch = Batch.random(seed, most_queries=1)
            tier["atb::_npu_paged_attention"](**batch.paged(layout))
            assert_close(batch.out, batch.expected())

    def test_chunks_with_a_row_of_mask_for_each_token(self, layout, tier):
        for seed in range(8):
            batch = Batch.random(seed, most_queries=20)
            pairs = zip(batch.queries, batch.contexts, strict=True)
            mask = nz(torch.cat([triangle(64)[context - count : context] for count, context in pairs]))
            tier["atb::_npu_paged_attention_splitfuse"](
                **batch.paged(layout), mask=mask, seq_len=int32(batch.queries)
            )
            assert_close(batch.out, batch.expected())

    def test_chunks_with_a_compressed_mask(self, layout, tier):
        for seed in range(8):
            batch = Batch.random(seed, most_queries=20)
            options = {"mask": triangle(16, -10000.0), "seq_len": int32(batch.queries)}
            tier["atb::_npu_paged_attention_splitfuse_v2"](**batch.paged(layout), **options)
            assert_close(batch.out, batch.expected())

    @pytest.mark.parametrize("real", [[9, 20], []])
    def test_padded_rows_become_zero(self, layout, tier, real):
        batch = Batch([1] * 4, [*real, *[0] * (4 - len(real))])
        tier["atb::_npu_paged_attention"](**batch.paged(layout))
        assert_close(batch.out[: len(real)], batch.expected()[: len(real)])
        assert not batch.out[len(real) :].any()


def test_a_length_beyond_the_block_table_is_refused():
    arguments = {**Batch([1], [5]).paged("nd"), "context_lens": int32([99])}
    with pytest.raises(ValueError, match="99 tokens, but its block table holds 16"):
        operator("_npu_paged_attention")(**arguments)


def test_lengths_beyond_the_query_are_refused():
    with pytest.raises(ValueError, match="do not fit in 5 rows"):
        operator("_npu_flash_attention_unpad")(**{**Batch([5], [5]).packed(), "seq_len": int32([4, 4])})


def fused_arguments(batch, paged, v2=False):
    key, value = (batch.cache(x, "flat") if paged else x for x in (batch.key, batch.value))
    ends = list(accumulate(batch.queries)), batch.contexts if paged else list(accumulate(batch.contexts))
    v1_names = "actual_seq_lengths", "actual_seq_lengths_kv", "num_heads", "scale"
    v2_names = "actual_seq_qlen", "actual_seq_kvlen", "num_query_heads", "softmax_scale"
    return {
        **dict(zip(v2_names if v2 else v1_names, (*ends, HEADS, SCALE), strict=True)),
        "query": batch.query,
        "key": key,
        "value": value,
        "block_table": batch.table if paged else None,
        "block_size": BLOCK,
        "input_layout": "TND",
        "num_key_value_heads": KV_HEADS,
    }


@pytest.mark.parametrize("paged", [True, False])
@pytest.mark.parametrize("tier", [PORTABLE, HOST], ids=["torch", "host"])
@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"sparse_mode": 0}, {"causal": False}),
        ({"sparse_mode": 3}, {}),
        ({"sparse_mode": 4, "pre_tokens": 5, "next_tokens": 0}, {"window": 5}),
    ],
)
def test_fused_attention(paged, tier, options, seen):
    for seed in range(4):
        batch = Batch.random(seed, most_queries=20)
        arguments = {**fused_arguments(batch, paged), **options}
        assert_close(tier["npu::npu_fused_infer_attention_score"](**arguments)[0], batch.expected(**seen))
        out = [batch.out, torch.empty(1)]
        tier["npu::npu_fused_infer_attention_score.out"](**arguments, workspace=torch.empty(1), out=out)
        assert_close(batch.out, batch.expected(**seen))


@pytest.mark.parametrize("paged", [True, False])
def test_fused_attention_with_sinks(paged):
    batch, sinks = Batch([1, 1, 20], [30, 9, 25]), torch.randn(HEADS) * 2
    arguments = {**fused_arguments(batch, paged, v2=True), "sparse_mode": 3, "learnable_sink": sinks}
    assert_close(operator("npu_fused_infer_attention_score_v2")(**arguments)[0], batch.expected(sinks=sinks))
    operator("npu_fused_infer_attention_score_v2.out")(**arguments, out=[batch.out, torch.empty(1)])
    assert_close(batch.out, batch.expected(sinks=sinks))


@pytest.mark.parametrize(
    "option",
    [
        {"input_layout": "BNSD"},
        {"sparse_mode": 2},
        {"antiquant_mode": 1},
        {"atten_mask": torch.ones(5, 5)},
    ],
    ids=lambda option: next(iter(option)),
)
def test_fused_attention_refuses_what_it_does_not_implement(option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        operator("npu_fused_infer_attention_score")(**{**fused_arguments(Batch([5], [5]), False), **option})
