"""The portable samplers, penalties and Triton twins inside the real engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import torch
import transformers

from ascend_cli.launch.kernel_sites import lacks_site
from ascend_runtime.triton_twins import TWINS
from testkit.cli import ascend
from testkit.planned_scripts import eventually
from testkit.server import serving
from testkit.tiny_model import write_tiny_model
from testkit.tokens import counter

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SAMPLERS = ("sampler::random_sample", "sampler::rejection_sample")
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
# Nearly every token occurs in it, so nearly every step has drafts.
PROMPT = list(range(1, 257))


def sample(server, seed):
    options = {"max_tokens": 16, "temperature": 1.0, "top_p": 0.95, "seed": seed}
    extra = {"return_token_ids": True, "ignore_eos": True}
    answer = server.client().completions.create(
        model=server.model, prompt=PROMPT, extra_body=extra, **options
    )
    return answer.choices[0].token_ids


def assert_same_draws(batched, alone):
    """A batch rounds float16 logits differently, which can move a draw to a neighbour in the vocabulary."""
    first_difference = next((abs(a - b) for a, b in zip(batched, alone, strict=True) if a != b), 0)
    assert first_difference <= 2, (batched, alone)


def test_they_serve_while_exponential_would_crash(tiny_model):
    fallbacks = [word for name in SAMPLERS for word in ("--fallback", f"{name}=torch")]
    options = "--virtual", "310p3", "--graph-mode", "none", "--no-workarounds", *fallbacks
    flags = "--dtype", "float16", "--max-model-len", 512, "--speculative-config", json.dumps(NGRAM)
    with serving(tiny_model, *options, "--fault", "crash=aten::exponential_", "--", *flags) as server:
        greedy, alone = server.greedy(PROMPT, 16), sample(server, 7)
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda seed: sample(server, seed), (1, 2, 7, 3)))
        eventually(lambda: all(server.workers()[0].calls.get(name, 0) > 20 for name in SAMPLERS))
    assert_same_draws(together[2], alone)
    assert len(set(map(tuple, together))) == 4
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    logits = model(torch.tensor([PROMPT + greedy])).logits[0, len(PROMPT) - 1 : -1]
    # Each greedy token is the reference's best, or within half precision of it.
    assert (logits.amax(1) - logits[range(16), greedy]).max() < 0.02


PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.5, "presence_penalty": 0.25}
PROMPTS = [PROMPT, PROMPT[:200] * 2]
WITH_DRAFTS = "--", "--dtype", "float16", "--max-model-len", 512, "--speculative-config", json.dumps(NGRAM)


def penalised(server, prompts, **options):
    extra = {"return_token_ids": True, "ignore_eos": True, **PENALTIES}
    answer = server.client().completions.create(
        model=server.model, prompt=prompts, max_tokens=24, temperature=0, extra_body=extra, **options
    )
    return [choice.token_ids for choice in answer.choices]


def assert_best_after_penalties(folder, prompts, answers):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    repetition, frequency, presence = PENALTIES.values()
    for prompt, tokens in zip(prompts, answers, strict=True):
        for step, row in enumerate(
            model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].detach()
        ):
            for token in {*prompt, *tokens[:step]}:
                row[token] *= 1 / repetition if row[token] > 0 else repetition
                row[token] -= frequency * tokens[:step].count(token) + presence * (token in tokens[:step])
            assert row.max() - row[tokens[step]] < 0.02


def test_penalties_with_drafts_crash_the_310p_without_the_workaround(tiny_model):
    options = "--virtual", "310p3", "--engine", "0.23.0", "--graph-mode", "none", "--no-workarounds"
    with serving(tiny_model, *options, *WITH_DRAFTS) as server:
        with pytest.raises(openai.APIError):
            penalised(server, PROMPTS)
        assert server.process.wait(120) != 0
        (log,) = server.folder.rglob("engine.log")
        assert "draft-penalties" in ascend("doctor", "--json", log).stdout


@pytest.mark.parametrize("soc", ["310p3", "910b3"])
def test_by_default_penalties_with_drafts_are_served_without_triton(tiny_model, soc):
    options = "--virtual", soc, "--engine", "0.23.0", "--env", "ASCEND_VIRTUAL_TRITON=off"
    with serving(tiny_model, *options, *WITH_DRAFTS, "--cudagraph-capture-sizes", 4, 8) as server:
        answers = penalised(server, PROMPTS)
        eventually(lambda: server.workers()[0].hits.get("sampler::draft_penalties", 0) > 5)
        assert counter(server, "vllm:spec_decode_num_draft_tokens_total") > 0
    assert_best_after_penalties(tiny_model, PROMPTS, answers)


def test_the_v2_runner_serves_with_every_triton_kernel_broken(tmp_path):
    model, prompts = write_tiny_model(tmp_path, kind="qwen3"), [PROMPT[:40], PROMPT[7:9]]
    broken = [f"--fault=crash={name}" for name in TWINS if not lacks_site(name, "0.35.0rc1", True)]
    options = "--virtual", "910b3", "--engine", "0.35.0rc1", "--graph-mode", "full_decode_only", *broken
    switched = "--fallback=triton::*=torch", "--fallback=sampler::random_sample=torch"
    with serving(model, *options, *switched, "--", "--dtype", "float16", "--max-model-len", 512) as server:
        answers, alone = penalised(server, prompts, logprobs=2), sample(server, 7)
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda seed: sample(server, seed), (1, 2, 7, 3)))
        used = "sampler::random_sample", "triton::_compute_slot_mappings_kernel", "triton::_penalties_kernel"
        eventually(lambda: all(server.workers()[0].hits.get(name, 0) > 20 for name in used))
    assert_same_draws(together[2], alone)
    assert len(set(map(tuple, together))) == 4
    assert_best_after_penalties(model, prompts, answers)
