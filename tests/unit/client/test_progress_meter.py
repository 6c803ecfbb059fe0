"""Seeded balancers: frozen replicas never show progress, and one working replica does in the end."""

import random

import pytest

from ascend_cli.client.metrics import ProgressMeter, parse_metrics


def scrapes(seed, working):
    rng = random.Random(seed)
    counts = rng.sample(range(100_000), rng.randint(1, 8))
    in_turn = rng.random() < 0.5
    meter = ProgressMeter()
    # A working replica among frozen ones is told only by more new readings than there could be replicas.
    for scrape in range(80 * len(counts)):
        counts[0] += rng.randint(1, 9) if working else 0
        count = counts[scrape % len(counts)] if in_turn else rng.choice(counts)
        meter.add(parse_metrics(f"vllm:num_requests_running 3\nvllm:generation_tokens_total {count}\n"))
        yield meter.surely_moved


@pytest.mark.parametrize("working", [True, False])
def test_only_work_is_progress(working):
    wrong = [seed for seed in range(40) if any(scrapes(seed, working)) != working]
    assert wrong == []
