"""The sampler fallback against drawing all the noise on the host, on one CPU thread."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from ascend_runtime.sampling.inverse_cdf import random_sample

BATCH, VOCABULARY, ROUNDS = 32, 151_936, 21

Generators = Mapping[int, torch.Generator]


def all_noise(probs: Tensor, generators: Generators) -> Tensor:
    """Samples as the engine does with `aten::exponential_=host`, but without the copy to the device."""
    noise = torch.empty_like(probs)
    if len(generators) < len(probs):
        noise.exponential_()
    for row, generator in generators.items():
        noise[row].exponential_(generator=generator)
    return probs.div_(noise).argmax(-1)


def plain_inverse_cdf(probs: Tensor, generators: Generators) -> Tensor:
    numbers = torch.rand(len(probs), 1)
    for row, generator in generators.items():
        numbers[row].uniform_(generator=generator)
    running = probs.cumsum(-1)
    return torch.searchsorted(running, numbers * running[:, -1:])


SAMPLERS: dict[str, Callable[[Tensor, Generators], Tensor]] = {
    "all noise on the host": all_noise,
    "plain inverse CDF": plain_inverse_cdf,
    "`sampler::random_sample`": random_sample,
}


def milliseconds(probs: Tensor, generators: Generators) -> dict[str, float]:
    """Median CPU time. The samplers take turns, so that a busy machine weighs on all alike."""
    times: dict[str, list[float]] = {name: [] for name in SAMPLERS}
    for _ in range(ROUNDS):
        for name, sampler in SAMPLERS.items():
            fresh = probs.clone()
            start = time.process_time()
            sampler(fresh, generators)
            times[name].append(1000 * (time.process_time() - start))
    return {name: statistics.median(rounds) for name, rounds in times.items()}


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    probs = (3 * torch.randn(BATCH, VOCABULARY)).softmax(-1)
    seeded = {row: torch.Generator().manual_seed(row) for row in range(BATCH)}
    print(f"Batch {BATCH}, vocabulary {VOCABULARY:,}, float32, one thread, median CPU time of {ROUNDS}.\n")
    print("| Requests | Sampler | ms | Times faster |\n|---|---|---:|---:|")
    for label, generators in (("unseeded", {}), ("all seeded", seeded)):
        times = milliseconds(probs, generators)
        for name, spent in times.items():
            print(f"| {label} | {name} | {spent:.1f} | {times['all noise on the host'] / spent:.1f} |")


if __name__ == "__main__":
    main()
