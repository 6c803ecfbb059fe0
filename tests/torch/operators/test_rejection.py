"""The rejection sampler: its distribution, vLLM's own kernels, and vLLM's changing signature."""

import functools
import importlib.util
import sys
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch

from ascend_runtime.engine_hooks import Kernel
from ascend_runtime.sampling import rejection
from ascend_runtime.sampling.binding import rejection_sample
from ascend_runtime.sampling.rejection import Drafts, accept_drafts
from ascend_runtime.switchboard.interpreter import interpret
from testkit.fit import DeviceGenerator, fits
from tests.torch.operators.calls import int32
from tests.torch.operators.triton_source import load_functions

REQUESTS, BONUS = 20_000, 99
MODULE = "vllm.v1.sample.rejection_sampler"
TARGET = torch.tensor([[0.1, 0.2, 0.3, 0.4, 0.0], [0.5, 0.0, 0.1, 0.1, 0.3]])
DRAFT = torch.tensor([[0.4, 0.3, 0.1, 0.1, 0.1], [0.2, 0.2, 0.2, 0.2, 0.2]])


def speculate(ngram=False, greedy=False, rates=None):
    tokens = int32([2, 0]).repeat(REQUESTS) if ngram else DRAFT.multinomial(REQUESTS, True).t().flatten()
    drafts = Drafts(tokens, [2] * REQUESTS, 2, None if ngram else DRAFT.repeat(REQUESTS, 1))
    out = accept_drafts(
        drafts, TARGET.repeat(REQUESTS, 1), torch.full((REQUESTS, 1), BONUS), greedy, {}, rates
    )
    return out, tokens.view(-1, 2)


@pytest.mark.parametrize("ngram", [False, True])
def test_each_position_follows_the_target_whatever_was_drafted(ngram):
    out, drafted = speculate(ngram)
    assert fits(out[:, 0], TARGET[0])
    assert fits(out[out[:, 1] >= 0, 1], TARGET[1])
    assert torch.equal(out[:, 2] == BONUS, (out[:, :2] == drafted).all(1))
    best_rate = TARGET[0, 2] if ngram else torch.minimum(TARGET, DRAFT)[0].sum()
    assert fits(out[:, 1] >= 0, torch.tensor([1 - best_rate, best_rate]))


def test_the_check_fails_a_sampler_that_recovers_from_the_whole_target(monkeypatch):
    monkeypatch.setattr(
        rejection, "_recovered", lambda _, target, rows, numbers: rejection.pick(target[rows], numbers)
    )
    assert not fits(speculate()[0][:, 0], TARGET[0])


@pytest.mark.parametrize("greedy", [False, True])
def test_synthetic_acceptance_matches_the_rates(greedy):
    out, _ = speculate(greedy=greedy, rates=torch.tensor([0.8, 0.25]))
    accepted = (out >= 0).sum(1) - 1
    assert fits(accepted, torch.tensor([0.2, 0.8 * 0.75, 0.8 * 0.25]))
    assert not fits(accepted, torch.tensor([0.2, 0.8 * 0.72, 0.8 * 0.28]))


def test_a_seeded_request_is_the_same_wherever_it_stands():
    def answers(counts, place):
        generator, start = DeviceGenerator(5), sum(counts[:place])
        tokens, target = torch.randint(5, (sum(counts),)), torch.rand(sum(counts), 5).softmax(1)
        tokens[start : start + 2], target[start : start + 2] = torch.tensor([3, 0]), TARGET
        arguments = Drafts(tokens, counts, 4, None), target, torch.full((len(counts), 1), BONUS), False
        return [tuple(accept_drafts(*arguments, {place: generator})[place].tolist()) for _ in range(30)]

    assert answers([2], 0) == answers([4, 0, 2, 1], 2)
    assert len(set(answers([2], 0))) > 3


@pytest.mark.parametrize("greedy", [False, True])
def test_requests_with_no_drafts_or_placeholders(greedy):
    bonus, certain = int32([[7], [8]]), torch.eye(5)[[0, 1]]
    nothing = accept_drafts(Drafts(int32([]), [0, 0], 1, None), certain[:0], bonus, greedy, {})
    assert nothing.tolist() == [[7, -1], [8, -1]]
    unfilled = accept_drafts(Drafts(int32([-1, -1]), [2, 0], 2, None), certain, bonus, greedy, {})
    assert unfilled.tolist() == [[0, -1, -1], [8, -1, -1]]


def metadata(temperatures):
    temperature = torch.tensor(temperatures)
    flags = {"all_greedy": not any(temperatures), "all_random": all(temperatures)}
    return SimpleNamespace(temperature=temperature, generators={}, **flags)


def certain_call(temperatures):
    """Targets so sharp that chance plays no part, with drafts that are mostly right."""
    counts = [3, 0, 2, 3, 1, 3]
    best = torch.randint(9, (sum(counts),))
    tokens = torch.where(torch.rand(len(best)) < 0.7, best, (best + 1) % 9).int()
    bonus = torch.randint(9, (len(counts), 1), dtype=torch.int32)
    return (
        tokens,
        counts,
        3,
        int32(list(accumulate(counts))),
        None,
        torch.eye(9)[best] * 200,
        bonus,
        metadata(temperatures),
    )


@pytest.mark.parametrize("temperatures", [[0.0] * 6, [1.0] * 6, [0.0, 1.0, 1.0, 0.0, 0.0, 1.0]], ids=str)
def test_it_agrees_with_vllms_own_kernels(tmp_path, monkeypatch, temperatures):
    kernels = [
        "rejection_greedy_sample_kernel",
        "rejection_random_sample_kernel",
        "sample_recovered_tokens_kernel",
    ]
    names = ["rejection_sample", "generate_uniform_probs", "sample_recovered_tokens", *kernels]
    vllm = load_functions(
        "vllm==0.20.2", MODULE, names, tmp_path, "PLACEHOLDER_TOKEN_ID, GREEDY_TEMPERATURE = -1, 0"
    )
    for name in kernels:
        setattr(vllm, name, Kernel(functools.partial(interpret, getattr(vllm, name))))
    monkeypatch.setitem(sys.modules, MODULE, vllm)
    for rates in (None, None, torch.tensor([1.0, 1.0, 0.0])):
        call = certain_call(temperatures)
        synthetic = {"synthetic_mode": rates is not None, "synthetic_conditional_rates": rates}
        ours, theirs = (sample(*call, **synthetic) for sample in (rejection_sample, vllm.rejection_sample))
        if rates is not None and any(temperatures):  # rejecting a certain token leaves nothing to recover
            ours[:, 2], theirs[:, 2] = ours[:, 2] >= 0, theirs[:, 2] >= 0
        torch.testing.assert_close(ours, theirs)


@pytest.fixture
def install_vllm(tmp_path, monkeypatch):
    def install(target, extra=""):
        first = "draft_token_ids, num_draft_tokens, max_spec_len, cu_num_draft_tokens, draft_probs"
        path = tmp_path / "sampler.py"
        path.write_text(
            f"def rejection_sample({first}, {target}, bonus_token_ids, sampling_metadata{extra}): ..."
        )
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("sampler", path))
        monkeypatch.setitem(sys.modules, MODULE, module)

    return install


def test_an_old_vllm_passes_probabilities(install_vllm):
    install_vllm("target_probs")
    counts, bonus = [1] * 2000, torch.zeros(2000, 1)
    target = TARGET[:1].repeat(2000, 1)
    out = rejection_sample(int32(counts), counts, 1, None, None, target, bonus, metadata([1.0] * 2000))
    assert fits(out[:, 0], TARGET[0])


def test_a_new_argument_is_accepted_at_its_default_and_refused_otherwise(install_vllm):
    install_vllm("target_logits", ", novelty=False, *, other=3")
    call = certain_call([0.0] * 6)
    assert torch.equal(rejection_sample(*call, False, other=3), rejection_sample(*call))
    with pytest.raises(NotImplementedError, match="novelty=True"):
        rejection_sample(*call, novelty=True)


def test_vllm_ascends_own_call_and_its_variants(install_vllm, monkeypatch):
    install_vllm("target_logits")
    *first, logits, bonus, sampling = certain_call([0.0] * 6)
    paired = rejection_sample(*first, (logits, None), bonus, sampling, ori_target_logits=logits)
    assert torch.equal(paired, rejection_sample(*first, logits, bonus, sampling))
    config = SimpleNamespace(rejection_sampler_config=SimpleNamespace(enable_entropy_verify=True))
    monkeypatch.setitem(sys.modules, "vllm_ascend.ascend_config", SimpleNamespace(_ASCEND_CONFIG=config))
    with pytest.raises(NotImplementedError, match="enable_entropy_verify"):
        rejection_sample(*first, logits, bonus, sampling)
