"""Sorting finished requests into passed, failed, refused and garbled, and keeping a few of each."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence

from ascend_cli.client.request import SHAPES, Reply, Request
from ascend_cli.client.stats import Stats
from ascend_cli.monitor.outcome import Failure, Verdict

_LEAST_TOKENS = 16
_MOST_CHUNKS = 1_000_000
_WINDOW = 12
_PROMPTS_NEEDED = 4

_MOST_FAILED, _MOST_PASSED = 1024, 64


def most_chunks(request: Request) -> int:
    """A limit that no sound reply reaches, even from a server that sends a token in several chunks."""
    tokens = request.body.get("max_tokens")
    return 10 * tokens * request.choices + 100 if isinstance(tokens, int) else _MOST_CHUNKS


class GarbleJudge:
    def __init__(self) -> None:
        self._recent: deque[tuple[Hashable, Reply] | None] = deque(maxlen=_WINDOW)
        self.monotone = 0
        """How many replies were one token over and over."""

    def judge(self, reply: Reply) -> tuple[str, str, list[Reply]] | None:
        """Returns a cause, a sentence and the replies that show it, once the output is surely garbled."""
        if reply.has_nan:
            if reply.vectors:
                return "nan_vectors", "The server gave NaN in an embedding or a score.", [reply]
            return "nan_logprobs", "The server gave NaN as a logprob.", [reply]
        if reply.cancelled and len(reply.times) >= most_chunks(reply.request):
            return (
                "endless",
                f"A reply went on for {len(reply.times)} chunks, far past its max_tokens.",
                [reply],
            )
        tokens: Sequence[Hashable] = reply.token_ids or [piece for piece in reply.pieces if piece]
        if len(tokens) < _LEAST_TOKENS or reply.request.constrained:
            return None
        # The first token comes from prefill, which may be sound when decoding is not.
        token = tokens[1]
        if tokens[1:].count(token) < len(tokens) - 1:
            self._recent.append(None)
            return None
        self.monotone += 1
        self._recent.append((token, reply))
        alike = {seen[1].request.text: seen[1] for seen in self._recent if seen and seen[0] == token}
        if len(alike) < _PROMPTS_NEEDED:
            return None
        what = f"token {token}" if reply.token_ids else repr(token)
        sentence = f"{len(alike)} different prompts were answered with nothing but {what}, over and over."
        return "repeated_token", sentence, list(alike.values())


class RequestResults:
    def __init__(self, start: float, generated: bool, vllm: bool = True) -> None:
        """A `generated` request may be of a kind that the server does not serve, which is no failure.

        A server other than `vllm` may answer a shape that it lacks with any error.
        """
        self.start, self._generated, self._vllm = start, generated, vllm
        self._judge = GarbleJudge()
        self._causes: Counter[str] = Counter()
        self._refusals: dict[tuple[str, ...], tuple[int, Reply]] = {}
        self.stats = Stats()
        self.passed: deque[Request] = deque(maxlen=_MOST_PASSED)
        self.passed_kinds: Counter[str] = Counter()
        self.refused_kinds: dict[str, str] = {}
        self.failed: list[Reply] = []
        self.doubtful: list[Reply] = []
        """Skipped shapes that failed as they would on a dying server, until a later request passes."""
        self.garbled: Failure | None = None
        self.closed = False
        self.newest_answered = 0.0
        """When the newest request that has passed was sent."""

    def enter(self, reply: Reply) -> None:
        kinds = reply.request.kinds
        if self.garbled or self.closed:
            return
        if shape := self._skipped_shape(reply):
            self.refused_kinds.setdefault(shape, reply.message)
            self.stats.refused += 1
            if reply.alarming:
                self.doubtful.append(reply)
        elif reply.refused and self._generated and self._untried(kinds):
            self._refusals[kinds] = (self._refusals.get(kinds, (0,))[0] + 1, reply)
            self.stats.refused += 1
        elif reply.error:
            self._fail(reply, 1)
        elif garbled := self._judge.judge(reply):
            cause, summary, self.failed = garbled
            self.stats.failed += 1
            self.garbled = Failure(Verdict.GARBLED, cause, summary, after=self.failed[0].sent - self.start)
        else:
            self._pass(reply)
        self._settle_refusals()

    def fail_doubtful(self) -> None:
        """Counts the doubtful replies as failures, now that the server is known to have died."""
        for reply in self.doubtful:
            self.stats.refused -= 1
            self._fail(reply, 1)
            for kind in set(reply.request.kinds).intersection(SHAPES):
                self.refused_kinds.pop(kind, None)
        self.doubtful = []

    def errors(self) -> Failure | None:
        """Returns the failure that the failed requests amount to.

        Call it at the end of the load, because it counts the refusals of a server that refused everything as
        failures.
        """
        if not self.stats.completed:
            self._fail_refusals(list(self._refusals))
        if not self._causes:
            return None
        first, stats = self.failed[0], self.stats
        counts = ", ".join(f"{cause} × {count}" for cause, count in self._causes.most_common(4))
        summary = f"{stats.failed} of {stats.failed + stats.completed} requests failed ({counts}). "
        summary += f"The first: {first.message}"
        if set(self._causes) == {"http_429"}:
            summary += " The server is shedding load, not stuck: lower --concurrency or --rate."
        return Failure(Verdict.ERRORS, first.cause, summary, after=first.sent - self.start)

    def notes(self) -> list[str]:
        notes = [
            f"The server refuses {kind} requests, so they were skipped: {why}"
            for kind, why in self.refused_kinds.items()
        ]
        if self._judge.monotone and not self.garbled:
            notes.append(
                f"{self._judge.monotone} of the replies were one token over and over. Small models do that;"
                " `ascend accuracy` can tell whether the output is right."
            )
        return notes

    def _skipped_shape(self, reply: Reply) -> str | None:
        """The reply's shape, if the server turned it down and has never served it."""
        if not (reply.error and self._generated) or reply.status == 429:
            return None
        if self._vllm and not (reply.refused or reply.refused_in_stream):
            return None
        return next((kind for kind in self._untried(reply.request.kinds) if kind in SHAPES), None)

    def _pass(self, reply: Reply) -> None:
        request = reply.request
        self.stats.add(reply)
        self.passed.append(request)
        self.passed_kinds.update(request.kinds)
        self.newest_answered = max(self.newest_answered, reply.sent)
        if self.doubtful:
            self.doubtful = [earlier for earlier in self.doubtful if earlier.last_received > reply.sent]

    def _fail(self, reply: Reply, count: int) -> None:
        self.stats.failed += count
        self._causes[reply.cause] += count
        if len(self.failed) < _MOST_FAILED:
            self.failed.append(reply)

    def _untried(self, kinds: tuple[str, ...]) -> list[str]:
        return [kind for kind in kinds if kind not in self.passed_kinds and kind != "cancelled"]

    def _settle_refusals(self) -> None:
        """Blames a refusal on the one kind of its request that has never passed.

        If all of the request's kinds have passed, the refusal is an error.
        """
        for kinds, (_, reply) in self._refusals.items():
            if len(untried := self._untried(kinds)) == 1:
                self.refused_kinds.setdefault(untried[0], reply.message)
        self._fail_refusals([kinds for kinds in self._refusals if not self._untried(kinds)])
        for kind in [kind for kind in self.refused_kinds if kind in self.passed_kinds]:
            del self.refused_kinds[kind]

    def _fail_refusals(self, which: list[tuple[str, ...]]) -> None:
        for kinds in which:
            count, reply = self._refusals.pop(kinds)
            self.stats.refused -= count
            self._fail(reply, count)
