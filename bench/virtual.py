"""The virtual NPU's decode rates, which say nothing about an NPU.

`cpu` compares the virtual 310P with `transformers` on the same CPU. `triton` compares the virtual A2 with
and without Triton, where the goal is at least half the rate without. With no argument, both run.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import transformers

from ascend_cli.launch.virtual_device import VIRTUAL_TRITON
from ascend_cli.launch.virtual_engine import DEFAULT_MODEL
from testkit.server import Server, serving

PROMPT = list(range(1000, 1008))
TOKENS, RUNS, THREADS = 32, 3, 1
BATCHES = (1, 8)
# Each row has a release and a value of ASCEND_VIRTUAL_TRITON. The first is the others' yardstick.
ON_A2 = {
    "0.23.0 without Triton": ("0.23.0", "off"),
    "0.23.0 with Triton": ("0.23.0", "on"),
    "0.35.0rc1 with Triton": ("0.35.0rc1", "on"),
}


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


def served_rates(*options: str) -> list[float]:
    with serving(*options, env={"OMP_NUM_THREADS": str(THREADS)}) as server:
        return [decode_rate(partial(served, server), n) for n in BATCHES]


def print_table(rates: dict[str, list[float]], yardstick: list[float]) -> None:
    print("| Decoder |", *(f"Tokens/s, batch {n} | Ratio |" for n in BATCHES))
    print("|---|" + "--:|--:|" * len(BATCHES))
    for name, row in rates.items():
        cells = (f"{rate:.1f} | {rate / peer:.2f} |" for rate, peer in zip(row, yardstick, strict=True))
        print(f"| {name} |", *cells)
    print(flush=True)


def against_the_cpu() -> None:
    torch.set_num_threads(THREADS)
    rates = {}
    for dtype in ("float32", "float16"):
        model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=dtype)
        rates[f"`transformers`, {dtype}"] = [decode_rate(partial(on_cpu, model), n) for n in BATCHES]
    best = [max(column) for column in zip(*rates.values(), strict=True)]
    for mode in ("full_decode_only", "none"):
        rates[f"virtual 310P3, `{mode}`"] = served_rates("--virtual", "310p3", "--graph-mode", mode)
    print_table(rates, best)


def with_and_without_triton() -> None:
    rates = {
        f"virtual A2, {name}": served_rates(
            *("--virtual", "910b3", "--engine", release, "--graph-mode", "full_decode_only"),
            *("--env", f"{VIRTUAL_TRITON}={triton}"),
        )
        for name, (release, triton) in ON_A2.items()
    }
    print_table(rates, next(iter(rates.values())))


def main() -> None:
    parts = {"cpu": against_the_cpu, "triton": with_and_without_triton}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else parts:
        parts[name]()


if __name__ == "__main__":
    main()
