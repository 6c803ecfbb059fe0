"""Quantised, latent, recurrent and speculating models on the virtual NPU, against `transformers`."""

import functools
import time

import pytest

from testkit.server import serving
from testkit.tokens import BATCH_TOKENS, TOKENS, answers, counter

pytestmark = [pytest.mark.engine, pytest.mark.slow]

NEW, OLD, A2 = "0.35.0rc1", "0.23.0", "910b3"
# The last prompt is prefilled in two steps.
LENGTHS = (1, 3, 11, 40, BATCH_TOKENS + 40)
LIMITS = ("--max-model-len", 512, "--max-num-seqs", 8, "--max-num-batched-tokens", BATCH_TOKENS)
# With two drafts, a request decodes three tokens a step.
SIZES = ("--compilation-config", '{"cudagraph_capture_sizes":[1,3,6,12]}')


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    from testkit.model_zoo import write_model

    @functools.cache
    def model_and_cases(name):
        model = write_model(name, tmp_path_factory.mktemp(name))
        return model, model.clear_cases(LENGTHS, TOKENS)

    return model_and_cases


def arguments(model, release, soc, mode, *options, extra=()):
    flags = (*LIMITS, *model.flags, *(SIZES if mode != "none" else ()), *extra)
    return model.folder, "--virtual", soc, "--engine", release, "--graph-mode", mode, *options, "--", *flags


def check(server, cases, mode):
    assert answers(server, cases) == 2 * [tokens for _, tokens in cases]
    assert server.ready["graph_mode"]["effective"] == mode.upper()
    deadline = time.monotonic() + 10
    while mode != "none" and not all(worker.graph_replays for worker in server.workers()):
        assert time.monotonic() < deadline, "no graph was replayed"
        time.sleep(0.2)


def acceptance(server):
    drafted = counter(server, "vllm:spec_decode_num_draft_tokens_total")
    return counter(server, "vllm:spec_decode_num_accepted_tokens_total") / drafted


@pytest.mark.parametrize("mode", ["full_decode_only", "none"])
@pytest.mark.parametrize(
    ("name", "release", "soc"),
    [
        *((name, release, A2) for name in ("w8a8", "w8a8_moe") for release in (NEW, OLD)),
        ("mla", NEW, A2),
        ("mla_wide", NEW, A2),
        ("gdn", NEW, A2),
        ("gdn_float16", NEW, "310p3"),
    ],
)
def test_greedy_tokens(zoo, name, release, soc, mode):
    model, cases = zoo(name)
    with serving(*arguments(model, release, soc, mode)) as server:
        check(server, cases, mode)


@pytest.mark.parametrize("mode", ["full_decode_only", "none"])
@pytest.mark.parametrize("name", ["mtp", "eagle"])
def test_drafts_are_often_accepted_and_change_no_token(zoo, name, mode):
    model, cases = zoo(name)
    with serving(*arguments(model, NEW, A2, mode)) as server:
        check(server, cases, mode)
        assert 0.1 < acceptance(server) < 1


def test_latent_attention_on_two_cards(zoo):
    model, cases = zoo("mla")
    mode = "full_decode_only"
    with serving(*arguments(model, NEW, A2, mode, extra=("--tensor-parallel-size", 2))) as server:
        check(server, cases, mode)
        assert len(server.workers()) == 2


def test_the_default_passes_fuse_norms_with_quantisation(zoo):
    model, cases = zoo("w8a8")
    mode = "full_decode_only"
    with serving(*arguments(model, NEW, A2, mode, "--record", "host")) as server:
        check(server, cases, mode)
        fused = {"npu::npu_add_rms_norm_quant", "npu::npu_add_rms_norm_dynamic_quant"}
        assert fused <= set(server.workers()[0].calls)
