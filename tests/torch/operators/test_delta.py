"""GDN's convolution against `conv1d`, and its rules against the recurrence of `transformers`."""

from itertools import accumulate

import pytest
import torch
from torch.nn.functional import conv1d, normalize, pad, silu, softplus
from torch.testing import assert_close
from transformers.models.qwen3_next.modeling_qwen3_next import torch_recurrent_gated_delta_rule

from ascend_runtime.operators import PORTABLE
from tests.torch.operators.calls import int32, operator

CHANNELS, WIDTH, KEY_HEADS, HEADS, KEY, VALUE, SCALE = 12, 4, 2, 4, 16, 8, 0.25
CLOSE = {"atol": 1e-5, "rtol": 1e-4}


def starts_of(lengths):
    return [0, *accumulate(lengths)]


def in_pages(states):
    """The engine's states are views of larger pages."""
    return pad(states.flatten(1), (3, 5), value=torch.nan)[:, 3:-5].view(states.shape)


class Convolution:
    """Three sequences, which the engine feeds piece by piece, beside one that is only padding."""

    def __init__(self, form, drafts=0):
        self.form, self.weight, self.bias = form, torch.randn(WIDTH, CHANNELS), torch.randn(CHANNELS)
        self.states = in_pages(torch.full((6, WIDTH - 1 + drafts, CHANNELS), torch.nan))
        self.seen = [torch.empty(0, CHANNELS)] * 3

    def call(self, x, starts, resumed, accepted):
        slots = int32([4, 1, 2, 0 if self.form == "fla_npu" else -1])
        decode = resumed is None
        if self.form != "fla_npu":
            rest = starts, slots, resumed, accepted, 1, -1, int(decode)
            if self.form == "310p":
                return operator("npu_causal_conv1d_310")(x, self.weight, self.bias, self.states, *rest)
            out = torch.empty_like(x)
            operator("npu_causal_conv1d_custom")(out, x, self.weight, self.states, self.bias, *rest)
            return out
        if decode:
            out, rest = torch.empty_like(x), ("silu", slots, accepted, starts)
            operator("causal_conv1d_update")(x, self.states, self.weight, self.bias, *rest, out=out)
            return out
        rest = self.states, starts, slots, resumed
        return (
            operator("causal_conv1d_fn")(x, self.weight, self.bias, *rest, head_num=3)
            .transpose(0, 1)
            .flatten(1)
        )

    def step(self, lengths, resumed=None, accepted=None, packed=True):
        x = torch.randn(sum(lengths) + 1, CHANNELS)
        starts = int32(starts_of([*lengths, 1])) if packed else None
        actual = self.call(x, starts, resumed, accepted).split([*lengths, 1])
        for index, piece in enumerate(x[:-1].split(lengths)):
            whole = self.seen[index] = torch.cat((self.seen[index], piece))
            if len(piece):
                y = conv1d(pad(whole.T, (WIDTH - 1, 0)), self.weight.T[:, None], self.bias, groups=CHANNELS)
                assert_close(actual[index], silu(y).T[-len(piece) :], **CLOSE)
        assert not actual[-1].any()
        assert self.states[[0, 3, 5]].isnan().all()


@pytest.mark.parametrize("form", ["fla_npu", "310p", "custom"])
class TestConvolution:
    def test_prefill_in_pieces_and_decode(self, form):
        convolution = Convolution(form)
        convolution.step([7, 1, 0], resumed=torch.tensor([False] * 4))
        convolution.step([2, 5, 2], resumed=torch.tensor([True, True, False, False]))
        convolution.step([1, 0, 1])
        convolution.step([1, 1, 1], packed=False)

    def test_rejected_drafts_are_taken_back(self, form):
        convolution, accepted = Convolution(form, drafts=2), [1, 1, 1]
        convolution.step([7, 1, 3], resumed=torch.tensor([False] * 4))
        for lengths, kept in (([3, 3, 3], [1, 2, 3]), ([3, 2, 1], [3, 1, 1]), ([3, 3, 3], [1, 1, 1])):
            convolution.step(lengths, accepted=int32([*accepted, 1]))
            pairs = zip(convolution.seen, lengths, kept, strict=True)
            convolution.seen, accepted = [seen[: len(seen) - n + good] for seen, n, good in pairs], kept


class Tokens:
    def __init__(self, lengths, decay=0.2):
        count, self.lengths = sum(lengths), lengths
        # Keys that resemble each other make the triangular system of a chunk far from the identity.
        self.raw_q, self.raw_k = torch.randn(2, count, KEY_HEADS, KEY) + 1
        self.q, self.k = normalize(self.raw_q, dim=-1), normalize(self.raw_k, dim=-1)
        self.v, (self.a, self.b) = torch.randn(count, HEADS, VALUE), torch.randn(2, count, HEADS)
        self.a_log, self.dt_bias = (torch.rand(HEADS) * decay).log(), torch.randn(HEADS)
        self.g, self.beta = -self.a_log.exp() * softplus(self.a + self.dt_bias), self.b.sigmoid()
        self.initial = torch.randn(len(lengths), HEADS, KEY, VALUE)

    def after(self, sequence, count):
        """The outputs of a sequence's first tokens, and the state behind them."""
        start = starts_of(self.lengths)[sequence]
        q, k = (x.repeat_interleave(HEADS // KEY_HEADS, 1) for x in (self.q, self.k))
        rows = (x[None, start : start + count] for x in (q, k, self.v, self.g, self.beta))
        out, state = torch_recurrent_gated_delta_rule(*rows, self.initial[sequence, None], True)
        return out[0], state[0]

    def expected(self):
        outs, states = zip(*(self.after(*pair) for pair in enumerate(self.lengths)), strict=True)
        return torch.cat(outs), torch.stack(states)


def recurrent(form, tokens, states, slots, accepted):
    rows = tokens.q, tokens.k, tokens.v
    if form == "310p":
        rest = int32(tokens.lengths), slots, tokens.g, None, accepted, SCALE
        return operator("npu_recurrent_gated_delta_rule_310")(*rows, tokens.beta, states, *rest)
    options = {"g": tokens.g, "beta": tokens.beta, "scale": SCALE, "num_accepted_tokens": accepted}
    options |= {"actual_seq_lengths": int32([0, *tokens.lengths]), "ssm_state_indices": slots}
    if form == "raw":
        rows = tokens.raw_q, tokens.raw_k, tokens.v
        options |= {f"use_{part}_in_kernel": True for part in ("qk_l2norm", "gate", "beta_sigmoid")}
        options |= {"g": tokens.a, "beta": tokens.b, "A_log": tokens.a_log, "dt_bias": tokens.dt_bias}
    name = "_C_ascend::npu_" if form == "custom" else "fla_npu::"
    return PORTABLE[f"{name}recurrent_gated_delta_rule"](*rows, states, **options)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("form", ["fla_npu", "raw", "custom", "310p"])
@pytest.mark.parametrize(
    ("lengths", "accepted", "by_row"),
    [([1, 1, 1, 0], None, False), ([3, 0, 3, 2], [2, 1, 3, 1], False), ([3, 1, 2, 0], [1, 3, 2, 1], True)],
    ids=["decode", "drafts", "drafts with a table"],
)
def test_recurrent_rule(form, lengths, accepted, by_row):
    tokens, table = Tokens(lengths), int32(torch.randperm(12).view(4, 3).tolist())
    states = in_pages(torch.full((12, HEADS, VALUE, KEY), torch.nan))
    for row, last, initial in zip(table, accepted or [1] * 4, tokens.initial, strict=True):
        states[row[last - 1]] = initial.mT
    expected = states.clone()
    for sequence, length in enumerate(lengths):
        for step in range(length):
            expected[table[sequence, step]] = tokens.after(sequence, step + 1)[1].mT
    slots = table if by_row else torch.cat([row[:length] for row, length in zip(table, lengths, strict=True)])
    out = recurrent(form, tokens, states, slots, accepted and int32(accepted))
    assert_close(out, tokens.expected()[0], **CLOSE)
    assert_close(states, expected, equal_nan=True, **CLOSE)


def test_gates():
    tokens = Tokens([5])
    gates = operator("npu_fused_gdn_gating")(tokens.a_log, tokens.a, tokens.b, tokens.dt_bias)
    assert_close(gates, (tokens.g[None], tokens.beta[None]))


@pytest.mark.parametrize("decay", [0.01, 30], ids=["long memory", "short memory"])
class TestChunkedRule:
    @pytest.mark.parametrize("layout", ["BSND", "BNSD"])
    def test_all_stages_at_once(self, decay, layout):
        tokens = Tokens([150, 1, 0, 64], decay)
        rows = [x[None] for x in (tokens.raw_q, tokens.raw_k, tokens.v)]
        out, last, *_ = operator("chunk_gated_delta_rule_fwd")(
            *(rows if layout == "BSND" else [x.transpose(1, 2) for x in rows]),
            *(tokens.g[None], tokens.beta[None]),
            initial_state=tokens.initial.mT,
            output_final_state=True,
            cu_seqlens=starts_of(tokens.lengths),
            use_qk_l2norm_in_kernel=True,
            state_v_first=True,
            layout=layout,
        )
        assert_close((out[0], last.mT), tokens.expected(), atol=2e-4, rtol=1e-3)

    @pytest.mark.parametrize("suffix", ["", "_vllm"])
    @pytest.mark.parametrize("lengths", [[128, 70], [100, 100]], ids=["packed", "a batch"])
    def test_stage_by_stage(self, decay, suffix, lengths):
        tokens, packed = Tokens(lengths, decay), lengths[0] != lengths[1]
        rows = (
            x.unflatten(0, (1 if packed else 2, -1))
            for x in (tokens.q, tokens.k, tokens.v, tokens.g, tokens.beta)
        )
        q, k, w, u, g = operator("chunk_gated_delta_rule_compute_wy")(*rows, 64)
        options = {"g": g, "cu_seqlens": starts_of(lengths) if packed else None}
        before, changes, last = operator(f"chunk_gated_delta_rule_fwd_h{suffix}")(
            k, w, u, initial_state=tokens.initial, output_final_state=True, **options
        )
        out = operator(f"chunk_fwd_o{suffix}")(q, k, changes, before, SCALE, **options)
        assert_close((out.transpose(1, 2).flatten(0, 1), last), tokens.expected(), atol=2e-4, rtol=1e-3)
