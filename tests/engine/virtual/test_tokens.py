"""The official engine on the virtual NPU, against `transformers` on the CPU."""

import itertools

import openai
import pytest

from ascend_cli.launch.defaults import NOT_VIRTUAL
from testkit.tiny_model import write_tiny_model
from testkit.tokens import TOKENS, answers, check, clear_cases, counter, engine_log, launch

pytestmark = pytest.mark.engine
slow = pytest.mark.slow

NEWEST = ("--engine", "0.35.0rc1")


@pytest.fixture(scope="module")
def dense(tiny_model):
    return tiny_model, clear_cases(tiny_model)


@pytest.fixture(scope="module")
def moe(tmp_path_factory):
    folder = write_tiny_model(tmp_path_factory.mktemp("moe"), moe=True)
    return folder, clear_cases(folder)


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    """vLLM 0.35 runs Llama on its Transformers backend, which calls fewer of the vendor's kernels."""
    folder = write_tiny_model(tmp_path_factory.mktemp("qwen3"), kind="qwen3")
    return folder, clear_cases(folder)


@slow
@pytest.mark.parametrize(
    ("release", "mode", "effective"),
    [
        ("0.23.0", "none", "NONE"),
        ("0.23.0", "piecewise", "PIECEWISE"),
        ("0.23.0", "full", "FULL_DECODE_ONLY"),
        ("0.23.0", "full_decode_only", "FULL_DECODE_ONLY"),
        ("0.23.0", "full_and_piecewise", "FULL_AND_PIECEWISE"),
        ("0.18.0rc1", "none", "NONE"),
        ("0.18.0rc1", "full_decode_only", "FULL_DECODE_ONLY"),
        ("0.18.0rc1", "full_and_piecewise", "PIECEWISE"),
    ],
)
def test_310p(dense, release, mode, effective):
    model, cases = dense
    with launch(model, "310p3", mode, "--engine", release) as server:
        check(server, cases, effective)


@slow
def test_full_graphs_on_310p_spoil_short_prompts(dense):
    """The known fault for which `full` is lowered: a short prefill replays decode's attention."""
    model, cases = dense
    with launch(model, "310p3", "full", "--no-workarounds") as server:
        assert server.ready["graph_mode"]["effective"] == "FULL"
        one, three, eleven, forty, _ = cases
        right = [server.greedy(prompt, TOKENS) == tokens for prompt, tokens in (one, three, forty)]
        assert right == [True, False, True]
        # Padded to a size above --max-num-seqs, it fails an assertion of vllm-ascend's instead.
        with pytest.raises(openai.InternalServerError):
            server.greedy(eleven[0], TOKENS)


MODES = ("none", "piecewise", "full", "full_decode_only", "full_and_piecewise")


@slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("soc", ["910b3", "910_9392", "950pr"])
def test_other_families(dense, soc, mode):
    model, cases = dense
    with launch(model, soc, mode) as server:
        check(server, cases, mode.upper())


@slow
def test_a_host_without_triton(dense):
    model, cases = dense
    options = ("--env", "ASCEND_VIRTUAL_TRITON=off")
    with launch(model, "910b3", "full_decode_only", *options) as server:
        check(server, cases, "FULL_DECODE_ONLY")
        assert "Triton not installed" in engine_log(server)


@slow
def test_npugraph_ex_and_fusion_on_the_default_engine(qwen3):
    model, cases = qwen3
    extra = [f"--additional-config.ascend_compilation_config.{key}=true" for key in NOT_VIRTUAL]
    with launch(model, "910b3", "full_decode_only", extra=extra) as server:
        check(server, cases, "FULL_DECODE_ONLY")
        assert "enable_npugraph_ex is enabled" in engine_log(server)


def test_the_newest_engine_as_it_compiles_by_default(qwen3):
    model, cases = qwen3
    with launch(model, "910b3", "full_decode_only", *NEWEST, "--record", "host") as server:
        check(server, cases, "FULL_DECODE_ONLY")
        assert "enable_npugraph_ex is enabled" in engine_log(server)
        assert "triton::_compute_slot_mappings_kernel" in server.workers()[0].calls


@slow
@pytest.mark.parametrize(
    ("soc", "mode"),
    [
        *itertools.product(("310p3", "910b3", "910_9392", "950pr"), ("none", "full_and_piecewise")),
        ("310p3", "full_decode_only"),
    ],
)
def test_the_newest_engine(qwen3, soc, mode):
    model, cases = qwen3
    with launch(model, soc, mode, *NEWEST) as server:
        check(server, cases, mode.upper())


@slow
def test_the_newest_engine_with_breakable_graphs(qwen3):
    model, cases = qwen3
    options = (*NEWEST, "--env", "VLLM_USE_BREAKABLE_CUDAGRAPH=1")
    with launch(model, "910b3", "full_and_piecewise", *options) as server:
        check(server, cases, "FULL_AND_PIECEWISE")
        assert "Dynamo bytecode transform" not in engine_log(server)


@slow
def test_the_newest_engine_on_two_cards(qwen3):
    model, cases = qwen3
    with launch(model, "910b3", "full_decode_only", *NEWEST, extra=("--tensor-parallel-size", 2)) as server:
        check(server, cases, "FULL_DECODE_ONLY", ranks=2)


def test_experts_on_two_cards(moe):
    model, cases = moe
    with launch(model, "910b3", "full_and_piecewise", extra=("--tensor-parallel-size", 2)) as server:
        check(server, cases, "FULL_AND_PIECEWISE", ranks=2)


@slow
def test_experts_shared_out_among_two_cards(moe):
    model, cases = moe
    extra = ("--tensor-parallel-size", 2, "--enable-expert-parallel")
    with launch(model, "910b3", "full_decode_only", extra=extra) as server:
        check(server, cases, "FULL_DECODE_ONLY", ranks=2)


NGRAM = (
    "--speculative-config",
    '{"method":"ngram","num_speculative_tokens":3,"prompt_lookup_min":1,"prompt_lookup_max":3}',
)


@slow
def test_full_graphs_on_310p_spoil_ngram_drafts(dense):
    """The known fault for which they are left out: the graph keeps the query lengths of its capture."""
    model, cases = dense
    with launch(model, "310p3", "full_decode_only", "--no-workarounds", extra=NGRAM) as server:
        assert answers(server, cases) != 2 * [tokens for _, tokens in cases]


@slow
@pytest.mark.parametrize(
    ("soc", "release", "effective"),
    [
        ("310p3", "0.23.0", "NONE"),
        ("310p3", "0.18.0rc1", "FULL_DECODE_ONLY"),
        *((soc, "0.23.0", "FULL_DECODE_ONLY") for soc in ("910b3", "910_9392", "950pr")),
    ],
)
def test_speculation(dense, soc, release, effective):
    model, cases = dense
    with launch(model, soc, "full_decode_only", "--engine", release, extra=NGRAM) as server:
        assert server.ready["graph_mode"]["effective"] == effective
        assert answers(server, cases) == 2 * [tokens for _, tokens in cases]
        drafted = counter(server, "vllm:spec_decode_num_draft_tokens_total")
        sampled = server.client().completions.create(
            model=server.model,
            prompt=cases[-1][0],
            max_tokens=24,
            temperature=0.8,
            extra_body={"ignore_eos": True},
        )
        assert sampled.usage.completion_tokens == 24
        assert counter(server, "vllm:spec_decode_num_draft_tokens_total") > drafted > 0
