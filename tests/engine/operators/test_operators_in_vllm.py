"""Both portable samplers inside the real engine, under n-gram speculation."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

from testkit.planned_scripts import eventually
from testkit.server import serving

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


def test_they_serve_while_exponential_would_crash(tiny_model):
    fallbacks = [word for name in SAMPLERS for word in ("--fallback", f"{name}=torch")]
    options = "--virtual", "310p3", "--graph-mode", "none", "--no-workarounds", *fallbacks
    flags = "--dtype", "float16", "--max-model-len", 512, "--speculative-config", json.dumps(NGRAM)
    with serving(tiny_model, *options, "--fault", "crash=aten::exponential_", "--", *flags) as server:
        greedy, alone = server.greedy(PROMPT, 16), sample(server, 7)
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda seed: sample(server, seed), (1, 2, 7, 3)))
        eventually(lambda: all(server.workers()[0].calls.get(name, 0) > 20 for name in SAMPLERS))
    assert together[2] == alone
    assert len(set(map(tuple, together))) == 4
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    logits = model(torch.tensor([PROMPT + greedy])).logits[0, len(PROMPT) - 1 : -1]
    # Each greedy token is the reference's best, or within half precision of it.
    assert (logits.amax(1) - logits[range(16), greedy]).max() < 0.02
