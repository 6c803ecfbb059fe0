"""The checks of an embedding or rerank server that need no second server."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ascend_cli.accuracy.checks import Check, VectorResult, at_most
from ascend_cli.accuracy.config import Batching, CheckConfig, Texts, long_text
from ascend_cli.accuracy.consistency import (
    UNKNOWN_CONTEXT,
    NotApplicable,
    cache_hit_and_miss,
    chunked_prompts,
    sizes_to_try,
)
from ascend_cli.accuracy.endpoint import Endpoint, Refused
from ascend_cli.accuracy.options import GENERATION_GROUPS
from ascend_cli.accuracy.suite import GroupChecks, ReferenceResult, Suite
from ascend_cli.accuracy.vectors import (
    Pooled,
    VectorComparison,
    compare_vectors,
    repeated_answers,
    vector_limits,
)
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import Progress, counted, no_progress
from ascend_cli.client.request import Route

# No tokenizer makes the same tokens of any two of these texts, as one may of a user's prompts.
_UNLIKE = {
    "a text about a river": "The river froze early that winter.",
    "a text about bread": "Knead the dough, and let it rise for an hour before you bake it.",
    "a text about taxes": "Taxes are due in April.",
}
_ALONE_TEXTS, _REPEATED_TEXTS = 16, 2
_CROWD = 3
# A shorter input would hold little but the query and the special tokens.
_SHORTEST_SCORED = 32
_MOST_LETTERS_A_TOKEN = 8


class VectorSuite(Suite):
    """After `run`, the server may be stopped: a reference needs only `batched` and `alone`."""

    first_step = "asking for embeddings or scores"
    unusable = "answers with NaN, or embeddings that are all zeros"

    def __init__(
        self, endpoint: Endpoint, config: CheckConfig, batching: Batching, progress: Progress = no_progress
    ) -> None:
        super().__init__(endpoint, config, batching, progress)
        self.texts = plain_texts(config.texts)
        self.batched: list[Pooled] = []
        self.alone: list[Pooled] = []
        self._room = (endpoint.model.context or UNKNOWN_CONTEXT) - 1
        self._shortest = 1 if endpoint.route is Route.EMBEDDING else _SHORTEST_SCORED
        self.result.skipped |= {
            group: "a pooling model generates no tokens"
            for group in config.groups
            if group in GENERATION_GROUPS
        }

    def compare_with(self, references: Sequence[Pooled]) -> ReferenceResult:
        return ReferenceResult(compare_vectors([*self.batched, *self.alone], references))

    def add_reference(self, group: str, compared: ReferenceResult) -> None:
        assert isinstance(compared.comparison, VectorComparison)
        self._add(self._judged(group, compared.comparison))

    def _begin(self) -> None:
        endpoint, texts = self.endpoint, self.texts
        self.batched = endpoint.pool(texts, f"in a batch of {len(texts)}")
        few = dict(itertools.islice(texts.items(), _ALONE_TEXTS))
        self.alone = self._one_by_one(few, "alone")
        again = self._one_by_one(dict(itertools.islice(few.items(), _REPEATED_TEXTS)), "alone, again")
        self._add(self._judged("repeat", compare_vectors(again, self.alone)))
        self.result.others.append(distinct_answers(endpoint))

    def _checks(self) -> GroupChecks:
        checks = {
            "batched": self._batched,
            "capture_sizes": self._capture_sizes,
            "prefix_cache": self._prefix_cache,
            "chunked_prefill": self._chunked_prefill,
        }
        return {group: partial(self._check, group, check) for group, check in checks.items()}

    def _check(self, group: str, run: Callable[[], VectorComparison]) -> None:
        self._add(self._judged(group, run()))

    def _judged(self, group: str, comparison: VectorComparison) -> VectorResult:
        return VectorResult(group, comparison, vector_limits(self.batched, self.config.tolerance))

    def _batched(self) -> VectorComparison:
        """Sets each text alone against itself in one large request, and among concurrent requests."""
        if len(self.texts) < 2 or self.batching.most_sequences < 2:
            raise NotApplicable("one sequence makes no batch")
        # The order is reversed, so that each text has other neighbours than in the batch.
        few = {answer.name: self.texts[answer.name] for answer in reversed(self.alone)}
        concurrent = self.endpoint.pool_concurrently(few, f"among {len(few)} concurrent requests")
        return compare_vectors([*self.batched[: len(few)], *concurrent], self.alone)

    def _capture_sizes(self) -> VectorComparison:
        """A pooling step only prefills, so the number of its tokens chooses the graph."""
        captured = sizes_to_try(self.batching, self.result.notes)
        # An input of one token less than the largest size has to be padded.
        sizes = sorted(s for s in {*captured, max(captured) - 1} if self._shortest <= s <= self._room)
        if not sizes:
            raise NotApplicable(
                f"no capture size is an input's length, which is {self._shortest} to {self._room} tokens"
            )
        first = self._judged("", self._at_sizes(sizes, 0))
        if first.passed:
            return first.comparison
        # An input of one or two unlikely tokens can magnify rounding errors. A graph's fault shows at the
        # same size with any text, so the check fails only if other texts differ too.
        second = self._judged("", self._at_sizes(sizes, _CROWD))
        if second.passed:
            self.result.notes.append(
                "Across capture sizes an answer differed, but not with other texts. That is rounding, or a "
                "fault that comes and goes."
            )
        return second.comparison

    def _at_sizes(self, sizes: Sequence[int], first_text: int) -> VectorComparison:
        alone, crowded = list[Pooled](), list[Pooled]()
        for size in sizes:
            # The engine may step before the whole request has arrived, so the last text is compared.
            numbers = range(first_text, first_text + _CROWD)
            alone += self._cut(size, numbers[-1:], "alone")
            crowded += self._cut(size, numbers, f"in a batch of {_CROWD}")[-1:]
        return compare_vectors(alone, crowded)

    def _prefix_cache(self) -> VectorComparison:
        def ask(length: int, how: str, salt: str) -> list[Pooled]:
            return self._cut(length, [0], how, cache_salt=salt)

        return compare_vectors(*cache_hit_and_miss(self.endpoint, self.batching, self._room, ask))

    def _chunked_prefill(self) -> VectorComparison:
        if self.batching.step_tokens is None and self.endpoint.server.ours:
            raise NotApplicable("the engine's log does not show chunked prefill")
        length, count = chunked_prompts(self.batching, self._room)
        whole = [answer for number in range(count) for answer in self._cut(length, [number], "alone")]
        return compare_vectors(self._cut(length, range(count), "in chunks"), whole)

    def _one_by_one(self, texts: Mapping[str, str], how: str) -> list[Pooled]:
        return [self.endpoint.pool({name: text}, how)[0] for name, text in texts.items()]

    def _cut(self, length: int, numbers: Sequence[int], how: str, **fields: str) -> list[Pooled]:
        """Has the server cut long texts to `length` tokens each. Texts of different numbers differ."""
        if not self.endpoint.model.vllm:
            raise NotApplicable("only vLLM cuts a text to an exact number of tokens")
        source, letters = long_text(self.config.seed), _MOST_LETTERS_A_TOKEN * length
        texts = {
            f"text {number + 1} of {counted(length, 'token')}": "".join(
                itertools.islice(itertools.cycle(source), 137 * number, 137 * number + letters)
            )
            for number in numbers
        }
        try:
            return self.endpoint.pool(texts, how, truncate_prompt_tokens=length, **fields)
        except Refused as error:
            raise NotApplicable(error.message) from None


def distinct_answers(endpoint: Endpoint) -> Check:
    """A kernel that writes nothing can give one and the same answer every way, which no comparison shows."""
    repeated = repeated_answers(endpoint.pool(_UNLIKE))
    return at_most("answers.distinct", repeated, 0, "pairs of unlike texts with the very same answer")


def plain_texts(texts: Texts) -> dict[str, str]:
    for name, text in texts.items():
        if not isinstance(text.get("prompt"), str):
            raise UsageError(
                f"{name} is not plain text, which is what accuracy sends to a pooling model.",
                "Give --prompts one text a line, with no messages or token ids.",
            )
    return {name: text["prompt"] for name, text in texts.items()}
