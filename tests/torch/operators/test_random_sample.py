import pytest
import torch

from ascend_runtime.sampling import noise
from ascend_runtime.sampling.inverse_cdf import pick, random_sample
from testkit.fit import DeviceGenerator, fits

DRAWS = 20_000


def distribution(vocabulary):
    """Thirty tokens with weight, among them the first, the last and those at a stretch's edge."""
    edges = [token for token in (0, 511, 512, vocabulary - 1) if token < vocabulary]
    tokens = torch.cat((torch.tensor(edges), torch.randperm(vocabulary)[:26]))
    weights = torch.zeros(vocabulary).index_put_((tokens,), torch.rand(len(tokens)) + 0.1)
    return weights / weights.sum()


@pytest.mark.parametrize("vocabulary", [40, 512, 1024, 1100])
def test_draws_follow_the_distribution(vocabulary):
    probabilities = distribution(vocabulary)
    assert fits(random_sample(probabilities.expand(DRAWS, -1), {}), probabilities)


def test_seeded_draws_follow_it_across_seeds_and_along_one_seed():
    probabilities = distribution(1100)
    rows, one = probabilities.expand(5000, -1), DeviceGenerator(7)
    assert fits(random_sample(rows, {row: DeviceGenerator(row) for row in range(5000)}), probabilities)
    assert fits(random_sample(rows, dict.fromkeys(range(5000), one)), probabilities)


def test_the_check_fails_biased_samplers(monkeypatch):
    probabilities = distribution(1100)
    rows = probabilities.expand(DRAWS, -1)
    assert not fits(random_sample(rows**1.15, {}), probabilities)
    monkeypatch.setattr(noise, "split", lambda numbers: (numbers.float(), numbers.float()))
    assert not fits(random_sample(rows, {}), probabilities)


@pytest.mark.parametrize("vocabulary", [40, 1100])
def test_the_extreme_numbers_pick_no_token_of_weight_zero(vocabulary):
    weights = torch.zeros(2, vocabulary)
    weights[:, [3, vocabulary - 4]] = torch.tensor([0.1, 0.7])
    assert pick(weights, torch.tensor([0, 1 - 2**-53], dtype=torch.float64)).tolist() == [3, vocabulary - 4]


def test_rare_tokens_after_a_likely_one_keep_their_chance():
    """One float32 running sum would stay at 0.999 for the next token's 7e-9, and skip most of them."""
    weights = torch.full((151_936,), 0.001 / 151_935).index_fill_(0, torch.tensor(0), 0.999)
    numbers = 0.9991 + torch.rand(100, dtype=torch.float64) * 0.0009
    picked = pick(weights.expand(100, -1), numbers)
    expected = (numbers - 0.999) / 0.001 * 151_936
    assert (picked - expected).abs().max() < 600
    assert len(set((picked % 8).tolist())) == 8


def test_a_row_of_nan_gives_a_token_of_the_vocabulary():
    assert 0 <= random_sample(torch.full((1, 1100), torch.nan), {}).item() < 1100


def test_a_seeded_request_is_the_same_wherever_it_stands():
    probabilities = distribution(1100)

    def answer(batch, place):
        generator, rows = DeviceGenerator(42), torch.rand(batch, 1100)
        rows[place] = probabilities
        others = {row: DeviceGenerator(row) for row in range(0, batch, 2)}
        return [random_sample(rows, {**others, place: generator})[place].item() for _ in range(20)]

    assert answer(1, 0) == answer(8, 5) == answer(3, 1)
    assert len(set(answer(1, 0))) > 5


def test_a_draw_that_vllm_takes_back_is_drawn_again():
    generator, rows = DeviceGenerator(1), torch.ones(1, 100_000)
    first = random_sample(rows, {0: generator})
    generator.set_offset(generator.get_offset() - 4)
    assert random_sample(rows, {0: generator}) == first
    assert random_sample(rows, {0: generator}) != first
