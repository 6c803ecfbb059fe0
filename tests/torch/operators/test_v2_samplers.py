"""The V2 runner's samplers, and the drafts' penalties, against their definitions."""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ascend_runtime.sampling import philox, v2
from ascend_runtime.sampling.penalties import draft_penalties
from testkit.fit import DeviceGenerator, fits
from tests.torch.operators.calls import int32

REQUESTS = 20_000
TARGET = torch.tensor([[0.1, 0.2, 0.3, 0.4, 0.0], [0.5, 0.0, 0.1, 0.1, 0.3], [0.2, 0.5, 0.0, 0.2, 0.1]])
DRAFT = torch.tensor([[0.4, 0.3, 0.1, 0.1, 0.1], [0.2, 0.2, 0.2, 0.2, 0.2]])


def seeds(count):
    return torch.randint(-(2**63), 2**63 - 1, (count,))


def sample(logits, slots, temperature, seed, pos, scaled=False, cache=None, step=None):
    return v2.sample(logits, slots, temperature, seed, pos, scaled, cache, step, False, cache is not None)


def test_philox_gives_its_authors_known_answer():
    zero = torch.zeros(1, dtype=torch.int64)
    assert philox.words(zero, zero)[:, 0].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("varied", ["seed", "position"])
def test_tokens_follow_the_distribution_after_the_temperature(varied):
    # The vocabulary is more than one stretch, so that both of a row's numbers are used.
    probabilities = torch.zeros(600)
    probabilities[[0, 3, 511, 512, 599]] = DRAFT[0]
    rows = torch.arange(4000)
    slots, positions = (rows, rows * 0) if varied == "seed" else (rows * 0, rows)
    logits = (probabilities.log() * 0.5).expand(len(rows), -1)
    assert fits(sample(logits, slots, torch.full((4000,), 0.5), seeds(4000), positions, True), probabilities)


def test_a_seeded_request_is_the_same_wherever_it_stands_and_a_greedy_one_takes_the_best():
    logits, seed, positions = torch.randn(30, 50), seeds(3), torch.arange(30)
    alone = sample(logits, int32([0] * 30), torch.ones(1), seed[2:], positions)
    slots, temperature = int32([1, 2, -1] * 30), torch.tensor([1.0, 0, 1])
    mixed = sample(logits.repeat_interleave(3, 0), slots, temperature, seed, positions.repeat_interleave(3))
    assert torch.equal(mixed[1::3], alone)
    assert torch.equal(mixed[::3], logits.argmax(1))
    assert not torch.equal(alone, logits.argmax(1))


def verify(drafts, cache=None, seed=None, temperature=1.0, rates=None, **options):
    count = len(drafts)
    slots, inputs = torch.arange(count), torch.cat((drafts[:, :1], drafts), 1).flatten()
    batch = (
        inputs,
        torch.arange(count + 1) * 3,
        torch.arange(3).repeat(count),
        slots,
        slots.repeat_interleave(3),
    )
    settings = torch.full((count,), temperature), seeds(count) if seed is None else seed, 2, rates, None
    return v2.rejection_sample(TARGET.log().repeat(count, 1), cache, *batch, *settings, **options)


def assert_follows_the_target(tokens, counts, drafts):
    assert torch.equal((tokens >= 0).sum(1), counts.long())
    for step, probabilities in enumerate(TARGET):
        assert fits(tokens[counts > step, step], probabilities)
    assert torch.equal(counts == 3, (tokens[:, :2] == drafts).all(1))


def test_certain_drafts_leave_the_targets_distribution():
    drafts = torch.tensor([2, 0]).repeat(REQUESTS, 1)
    tokens, counts = verify(drafts)
    assert_follows_the_target(tokens, counts, drafts)
    assert fits(counts - 1, torch.tensor([0.7, 0.15, 0.15]))


def test_drafts_that_were_sampled_from_the_same_seeds_leave_it_too():
    cache, slots, seed = torch.zeros(REQUESTS, 2, 5), torch.arange(REQUESTS), seeds(REQUESTS)
    settings = slots, torch.full((REQUESTS,), 2.0), seed
    drafts = torch.stack(
        [
            sample(
                (DRAFT[step].log() * 2).repeat(REQUESTS, 1), *settings, slots * 0 + step, True, cache, step
            )
            for step in torch.arange(2)
        ],
        1,
    )
    tokens, counts = verify(drafts, SimpleNamespace(values=cache, row_mapping=None), seed, 2.0)
    assert_follows_the_target(tokens, counts, drafts)
    best_rate = torch.minimum(TARGET[0], DRAFT[0]).sum()
    assert fits(counts > 1, torch.tensor([1 - best_rate, best_rate]))


def test_a_placeholder_is_never_accepted_and_takes_nothing_from_the_target():
    tokens, counts = verify(torch.full((REQUESTS, 2), -1))
    assert counts.eq(1).all()
    assert fits(tokens[:, 0], TARGET[0])


def test_synthetic_acceptance_matches_the_rates():
    _, counts = verify(torch.tensor([2, 0]).repeat(REQUESTS, 1), rates=torch.tensor([0.8, 0.25]))
    assert fits(counts - 1, torch.tensor([0.2, 0.8 * 0.75, 0.8 * 0.25]))


def test_an_option_that_changes_the_result_is_refused():
    with pytest.raises(NotImplementedError, match="use_block_verification"):
        verify(torch.tensor([[2, 0]]), use_block_verification=True)


def on_310p(drafts, temperatures, generators):
    """Each request has its own number of drafts, and is in the slot of its row."""
    logits = torch.cat([TARGET[: len(own) + 1].log() for own in drafts])
    inputs, starts = (
        int32([t for own in drafts for t in (0, *own)]),
        [0, *accumulate(len(d) + 1 for d in drafts)],
    )
    state = np.array(temperatures), np.arange(len(drafts)), generators
    return v2.rejection_sample_310p(logits, inputs, np.array(starts), 2, *state)[2:]


def test_greedy_requests_keep_the_drafts_that_are_the_targets_best():
    tokens, counts = on_310p([[3, 0], [], [3, 4], [1, 0], [3]], [0] * 5, {})
    assert tokens.tolist() == [[3, 0, 1], [3, -1, -1], [3, 0, -1], [3, -1, -1], [3, 0, -1]]
    assert counts.tolist() == [3, 1, 2, 1, 2]


def test_the_310p_follows_the_target_and_repeats_a_seeded_request():
    assert_follows_the_target(*on_310p([[2, 0]] * 5000, [1] * 5000, {}), torch.tensor([2, 0]))

    def answers(drafts, place):
        generators = {place: DeviceGenerator(5)}
        return [tuple(on_310p(drafts, [1] * len(drafts), generators)[0][place].tolist()) for _ in range(30)]

    assert answers([[3, 0]], 0) == answers([[], [1], [3, 0]], 2)
    assert len(set(answers([[3, 0]], 0))) > 3


def test_each_row_of_drafts_gets_its_own_requests_penalties():
    prompts, owners, outputs = [[0, 1, 6], [4, 6, 6]], [0, 0, 1], [[2], [2, 2, -1], []]
    repetition, frequency, presence = torch.tensor([[2, 1.5], [0.5, 0.1], [0.25, 3]])
    settings = SimpleNamespace(
        no_penalties=False,
        prompt_token_ids=torch.tensor(prompts),
        repetition_penalties=repetition,
        frequency_penalties=frequency,
        presence_penalties=presence,
    )
    logits = torch.randn(3, 6)
    expected = logits.clone()
    for row, owner, output in zip(expected, owners, outputs, strict=True):
        for token in {*prompts[owner], *output} & set(range(6)):
            row[token] *= 1 / repetition[owner] if row[token] > 0 else repetition[owner]
            row[token] -= frequency[owner] * output.count(token) + presence[owner] * (token in output)
    assert_close(draft_penalties(logits, settings, torch.tensor(owners), outputs), expected)
