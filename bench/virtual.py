"""The virtual NPU's decode rate beside `transformers` on the same CPU. It says nothing about an NPU."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import transformers

from ascend_cli.launch.virtual_engine import DEFAULT_MODEL
from testkit.server import Server, serving

PROMPT = list(range(1000, 1008))
TOKENS, RUNS, THREADS = 32, 3, 1
BATCHES = (1, 8)


def decode_rate(generate: Callable[[int, int], object], batch: int) -> float:
    """Tokens a second, with the time to the first token taken off."""

    def seconds(tokens: int) -> float:
        start = time.perf_counter()
        generate(batch, tokens)
        return time.perf_counter() - start

    seconds(2)
    return batch * TOKENS / statistics.median(seconds(1 + TOKENS) - seconds(1) for _ in range(RUNS))


def on_cpu(model: transformers.PreTrainedModel, batch: int, tokens: int) -> object:
    ids = torch.tensor([PROMPT] * batch)
    limits = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    return model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **limits)


def served(server: Server, batch: int, tokens: int) -> object:
    return server.client().completions.create(
        model=server.model,
        prompt=[PROMPT] * batch,
        max_tokens=tokens,
        temperature=0,
        extra_body={"ignore_eos": True},
    )


def main() -> None:
    torch.set_num_threads(THREADS)
    rates = {}
    for dtype in ("float32", "float16"):
        model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=dtype)
        rates[f"`transformers`, {dtype}"] = [decode_rate(partial(on_cpu, model), n) for n in BATCHES]
    best = [max(column) for column in zip(*rates.values(), strict=True)]
    for mode in ("full_decode_only", "none"):
        options = ("--virtual", "310p3", "--graph-mode", mode)
        with serving(*options, env={"OMP_NUM_THREADS": str(THREADS)}) as server:
            rates[f"virtual 310P3, `{mode}`"] = [decode_rate(partial(served, server), n) for n in BATCHES]
    print("| Decoder |", *(f"Tokens/s, batch {n} | Ratio |" for n in BATCHES))
    print("|---|" + "--:|--:|" * len(BATCHES))
    for name, row in rates.items():
        print(
            f"| {name} |",
            *(f"{rate:.1f} | {rate / peer:.2f} |" for rate, peer in zip(row, best, strict=True)),
        )


if __name__ == "__main__":
    main()
