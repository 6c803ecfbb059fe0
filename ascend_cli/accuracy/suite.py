"""One pass over a running server: its own answers, and every check that needs no second server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ascend_cli.accuracy.checks import Check, CheckResults, ComparisonResult, VectorResult, at_most
from ascend_cli.accuracy.comparison import (
    Comparison,
    Noise,
    Prompt,
    Trace,
    compare,
    compare_by_prompt,
    limits_for,
    measured_noise,
    rounding_noise,
    widest_limits,
)
from ascend_cli.accuracy.config import Batching, CheckConfig
from ascend_cli.accuracy.consistency import ConsistencyChecks, NotApplicable
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers, ServerFailed
from ascend_cli.accuracy.options import GROUPS
from ascend_cli.accuracy.vectors import VectorComparison
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import Progress, no_progress

DRAFTS = "vllm:spec_decode_num_draft_tokens_total"
_ALONE_PROMPTS, _ALONE_TOKENS = 3, 8
_SPECULATING_PROMPTS = 8
_ORDER = (*GROUPS, "repeat")

GroupChecks = Mapping[str, Callable[[], None]]
"""For each group, a function that adds the results of its checks or raises `NotApplicable`."""


@dataclass(frozen=True)
class ReferenceResult:
    """The comparison of the candidate's answers with a reference."""

    comparison: Comparison | VectorComparison
    noise: Noise = field(default_factory=Noise)
    """How much the reference differs from itself."""
    words: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Suite:
    """Runs the chosen checks in turn. A subclass has the checks for one kind of answer."""

    first_step: str
    """What the progress line says while `_begin` runs."""
    unusable: str
    """What the check `answers.finite` counts."""

    def __init__(
        self, endpoint: Endpoint, config: CheckConfig, batching: Batching, progress: Progress = no_progress
    ) -> None:
        self.endpoint, self.config, self.batching, self._progress = endpoint, config, batching, progress
        self.result = CheckResults(words=endpoint.words)
        self.broken: NotNumbers | ServerFailed | None = None
        """The error that ended the checks early. Nothing that such a server says later can be judged."""

    def run(self) -> None:
        checks, doing = self._checks(), self.first_step
        try:
            self._progress(doing)
            self._begin()
            for group in filter(checks.__contains__, self.config.groups):
                self._progress(doing := f"checking {GROUPS[group]}")
                try:
                    checks[group]()
                except NotApplicable as reason:
                    self.result.skipped[group] = str(reason)
            self._end()
        except (NotNumbers, ServerFailed) as error:
            self.broken = error
            name = "answers.finite" if isinstance(error, NotNumbers) else "answers.served"
            self.result.others.append(at_most(name, 1, 0, f"while {doing}: {error.message.rstrip('.')}"))
        else:
            self.result.others.append(at_most("answers.finite", 0, 0, self.unusable))

    def add_reference(self, group: str, compared: ReferenceResult) -> None:
        raise NotImplementedError

    def _begin(self) -> None:
        """Gets the server's answers to the prompts, and checks that it repeats them."""
        raise NotImplementedError

    def _checks(self) -> GroupChecks:
        raise NotImplementedError

    def _end(self) -> None:
        """Asks the server for whatever else the report needs."""

    def _add(self, compared: ComparisonResult | VectorResult) -> None:
        self.result.comparisons.append(compared)
        self.result.comparisons.sort(key=lambda result: _ORDER.index(result.group))


class CheckSuite(Suite):
    """The checks of tokens. After `run`, the server may be stopped: a reference needs only `traces`."""

    first_step = "generating"
    unusable = "answers with NaN or impossible logprobs"

    def __init__(
        self, endpoint: Endpoint, config: CheckConfig, batching: Batching, progress: Progress = no_progress
    ) -> None:
        super().__init__(endpoint, config, batching, progress)
        self.prompts = tokenized(endpoint, config)
        self.batched: list[Trace] = []
        self.alone: list[Trace] = []
        self.own_noise = Noise()
        """The most that the server differs from itself, which a baseline stores."""

    @property
    def traces(self) -> list[Trace]:
        return [*self.batched, *self.alone]

    def add_reference(self, group: str, compared: ReferenceResult) -> None:
        assert isinstance(compared.comparison, Comparison)
        limits = limits_for(self.result.noise | compared.noise, self.config.tolerance)
        self._add(ComparisonResult(group, compared.comparison, limits))
        self.result.words = {**compared.words, **self.result.words}
        self.result.notes += compared.notes
        if group == "reference":
            self.result.noise |= compared.noise

    def _checks(self) -> GroupChecks:
        probes = ConsistencyChecks(self.endpoint, self.config, self.batching, self.result.notes)
        checks: dict[str, Callable[[], Comparison | list[Check]]] = {
            "decode": lambda: compare(zip(self.traces, self.endpoint.score(self.traces), strict=True)),
            "batched": self._batched,
            "capture_sizes": probes.capture_sizes,
            "prefix_cache": probes.prefix_cache,
            "chunked_prefill": probes.chunked_prefill,
            "seed": probes.seed,
            "sampling": probes.sampling,
        }
        return {group: partial(self._check, group, check) for group, check in checks.items()}

    def _begin(self) -> None:
        endpoint, count, tokens = self.endpoint, _ALONE_PROMPTS, min(_ALONE_TOKENS, self.config.tokens)
        # A step in which every request has all its drafts takes its own path, and a batch seldom has one.
        if self.batching.drafts or (self.batching.drafts is None and endpoint.counter(DRAFTS) is not None):
            count, tokens = _SPECULATING_PROMPTS, self.config.tokens
        self.batched = endpoint.generate(
            self.prompts, self.config.tokens, f"in a batch of {len(self.prompts)}"
        )
        # Take the shortest prompts, because a graph that was captured for decoding may be replayed on a short
        # prompt.
        few = sorted(self.prompts, key=lambda prompt: len(prompt.tokens))[:count]
        self.alone = [endpoint.generate([prompt], tokens, "alone")[0] for prompt in few]
        again = [endpoint.generate([prompt], tokens, "alone, again")[0] for prompt in few[-2:]]
        repeat = ComparisonResult(
            "repeat", compare_by_prompt(again, self.alone), widest_limits(self.config.tolerance)
        )
        self.result.comparisons.append(repeat)
        self.result.noise = rounding_noise(self.batched)
        if repeat.passed:
            self.result.noise |= measured_noise(repeat.comparison)
        self.own_noise = self.result.noise

    def _batched(self) -> Comparison:
        if len(self.prompts) < 2 or self.batching.most_sequences < 2:
            raise NotApplicable("one sequence makes no batch")
        return compare_by_prompt(self.batched, self.alone)

    def _check(self, group: str, run: Callable[[], Comparison | list[Check]]) -> None:
        found = run()
        if not isinstance(found, Comparison):
            self.result.others += found
            return
        compared = ComparisonResult(group, found, limits_for(self.result.noise, self.config.tolerance))
        self.result.comparisons.append(compared)
        if compared.passed:
            self.own_noise |= measured_noise(found)

    def _end(self) -> None:
        of_tokens = (one for one in self.result.comparisons if isinstance(one, ComparisonResult))
        divergences = filter(None, (compared.first_divergence for compared in of_tokens))
        shown = [token for point in divergences for token in (point.step.token, point.reference.best)]
        self.endpoint.detokenize([*shown, *(token for trace in self.traces for token in trace.tokens)])


def tokenized(endpoint: Endpoint, config: CheckConfig) -> list[Prompt]:
    prompts = [endpoint.tokenize(name, text) for name, text in config.texts.items()]
    _refuse_long(prompts, config.tokens, endpoint.model.context)
    return prompts


def _refuse_long(prompts: Sequence[Prompt], tokens: int, context: int | None) -> None:
    longest = max(prompts, key=lambda prompt: len(prompt.tokens))
    # Scoring the answer takes one place more than generating it.
    if context and len(longest.tokens) + tokens >= context:
        raise UsageError(
            f"{longest.name} has {len(longest.tokens)} tokens, which with {tokens} more is too long for the "
            f"server's context of {context}.",
            "Give shorter --prompts or fewer --tokens, or raise --max-model-len.",
        )
