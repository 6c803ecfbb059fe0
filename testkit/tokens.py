"""Comparing the engine's greedy tokens on the virtual NPU with those of `transformers` on the CPU."""

import random
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from testkit.server import serving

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


def counter(server, name):
    with urllib.request.urlopen(f"{server.url}/metrics", timeout=30) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def engine_log(server):
    return "".join(path.read_text() for path in server.folder.rglob("engine.log"))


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
