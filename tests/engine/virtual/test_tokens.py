"""The official engine on the virtual NPU, against `transformers` on the CPU."""

import random
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from testkit.server import serving
from testkit.tiny_model import write_tiny_model

pytestmark = pytest.mark.engine
slow = pytest.mark.slow

TOKENS = 8
BATCH_TOKENS = 160
LIMITS = ("--dtype", "float16", "--max-model-len", 512, "--max-num-seqs", 8)
SIZES = ("--compilation-config", '{"cudagraph_capture_sizes":[1,2,4,16]}')
# The tokens must be equal, so a prompt is used only if no rounding can change its best token.
CLEAR_MARGIN = 0.05


def clear_cases(folder):
    """Prompts with their greedy tokens: within a capture size, between sizes, and over a batch."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    dice, cases = random.Random(0), []
    for length in (1, 3, 11, 40, 2 * BATCH_TOKENS + 5):
        while True:
            ids = [dice.randrange(1, 257) for _ in range(length)]
            with torch.no_grad():
                for _ in range(TOKENS):
                    best = model(torch.tensor([ids])).logits[0, -1].topk(2)
                    if best.values[0] - best.values[1] < CLEAR_MARGIN:
                        break
                    ids.append(int(best.indices[0]))
            if len(set(ids[length:])) > 3 and len(ids) == length + TOKENS:
                cases.append((ids[:length], ids[length:]))
                break
    return cases


@pytest.fixture(scope="module")
def dense(tiny_model):
    return tiny_model, clear_cases(tiny_model)


@pytest.fixture(scope="module")
def moe(tmp_path_factory):
    folder = write_tiny_model(tmp_path_factory.mktemp("moe"), moe=True)
    return folder, clear_cases(folder)


def counter(server, name):
    with urllib.request.urlopen(f"{server.url}/metrics", timeout=30) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def launch(model, soc, mode, *options, extra=()):
    flags = (*LIMITS, "--max-num-batched-tokens", BATCH_TOKENS, *(SIZES if mode != "none" else ()), *extra)
    return serving(model, "--virtual", soc, "--graph-mode", mode, *options, "--", *flags)


def answers(server, cases):
    """Each prompt alone, then all at once, when the long one is found in the prefix cache."""
    prompts = [prompt for prompt, _ in cases]
    alone = [server.greedy(prompt, TOKENS) for prompt in prompts]
    with ThreadPoolExecutor(len(prompts)) as pool:
        return alone + list(pool.map(lambda prompt: server.greedy(prompt, TOKENS), prompts))


def check(server, cases, effective, ranks=1):
    assert answers(server, cases) == 2 * [tokens for _, tokens in cases]
    assert server.ready["graph_mode"]["effective"] == effective
    assert counter(server, "vllm:prefix_cache_hits_total") >= 256
    deadline = time.monotonic() + 10
    while effective != "NONE" and not all(worker.graph_replays for worker in server.workers()):
        assert time.monotonic() < deadline, "no graph was replayed"
        time.sleep(0.2)
    assert [worker.graphs_captured > 0 for worker in server.workers()] == [effective != "NONE"] * ranks


@pytest.mark.parametrize(
    ("release", "mode", "effective"),
    [
        pytest.param("0.23.0", "none", "NONE", marks=slow),
        pytest.param("0.23.0", "piecewise", "PIECEWISE", marks=slow),
        ("0.23.0", "full", "FULL_DECODE_ONLY"),
        ("0.23.0", "full_and_piecewise", "FULL_AND_PIECEWISE"),
        pytest.param("0.18.0rc1", "full_and_piecewise", "PIECEWISE", marks=slow),
        pytest.param("0.23.0", "full_decode_only", "FULL_DECODE_ONLY", marks=slow),
        pytest.param("0.18.0rc1", "none", "NONE", marks=slow),
        pytest.param("0.18.0rc1", "full_decode_only", "FULL_DECODE_ONLY", marks=slow),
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


@pytest.mark.parametrize(
    ("soc", "mode"),
    [
        pytest.param(soc, mode, marks=() if (soc, mode) == ("950pr", "full") else slow)
        for soc in ("910b3", "910_9392", "950pr")
        for mode in MODES
    ],
)
def test_other_families(dense, soc, mode):
    model, cases = dense
    with launch(model, soc, mode) as server:
        check(server, cases, mode.upper())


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
