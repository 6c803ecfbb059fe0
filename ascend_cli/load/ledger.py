"""Sorting finished requests into passed, failed, refused and garbled, and keeping a few of each."""

from collections import Counter, deque

from ascend_cli.load.figures import Figures
from ascend_cli.load.garble import GarbleJudge
from ascend_cli.load.outcome import Failure, Verdict
from ascend_cli.load.reply import Reply
from ascend_cli.load.request import Request

_MOST_FAILED, _MOST_PASSED = 1024, 64


class Ledger:
    def __init__(self, start: float, generated: bool) -> None:
        """A `generated` request may be of a kind that the server does not serve, which is no failure."""
        self._start, self._generated = start, generated
        self._judge = GarbleJudge()
        self._causes: Counter[str] = Counter()
        self._refusals: dict[tuple[str, ...], tuple[int, Reply]] = {}
        self.figures = Figures()
        self.passed: deque[Request] = deque(maxlen=_MOST_PASSED)
        self.passed_kinds: Counter[str] = Counter()
        self.refused_kinds: dict[str, str] = {}
        self.failed: list[Reply] = []
        self.garbled: Failure | None = None
        self.closed = False
        self.newest_answered = 0.0
        """When the newest request that has passed was sent."""

    def enter(self, reply: Reply) -> None:
        kinds = reply.request.kinds
        if self.garbled or self.closed:
            return
        if reply.refused and self._generated and self._untried(kinds):
            self._refusals[kinds] = (self._refusals.get(kinds, (0,))[0] + 1, reply)
            self.figures.refused += 1
        elif reply.fault:
            self._fail(reply, 1)
        elif garbled := self._judge.judge(reply):
            cause, summary, self.failed = garbled
            self.figures.failed += 1
            self.garbled = Failure(Verdict.GARBLED, cause, summary, after=self.failed[0].sent - self._start)
        else:
            self._pass(reply)
        self._settle_refusals()

    def errors(self) -> Failure | None:
        """Call it at the end: a server that refused everything has failed."""
        if not self.figures.completed:
            self._fail_refusals(list(self._refusals))
        if not self._causes:
            return None
        first, figures = self.failed[0], self.figures
        counts = ", ".join(f"{cause} × {count}" for cause, count in self._causes.most_common(4))
        summary = f"{figures.failed} of {figures.failed + figures.completed} requests failed ({counts}). "
        summary += f"The first: {first.message}"
        if set(self._causes) == {"http_429"}:
            summary += " The server is shedding load, not stuck: lower --concurrency or --rate."
        return Failure(Verdict.ERRORS, first.cause, summary, after=first.sent - self._start)

    def notes(self) -> list[str]:
        notes = [f"The server refuses {kind} requests: {why}" for kind, why in self.refused_kinds.items()]
        if self._judge.monotone and not self.garbled:
            notes.append(
                f"{self._judge.monotone} of the replies were one token over and over. Small models do that;"
                " `ascend accuracy` can tell whether the output is right."
            )
        return notes

    def _pass(self, reply: Reply) -> None:
        request = reply.request
        self.figures.add(reply)
        self.passed.append(request)
        self.passed_kinds.update(request.kinds)
        self.newest_answered = max(self.newest_answered, reply.sent)

    def _fail(self, reply: Reply, count: int) -> None:
        self.figures.failed += count
        self._causes[reply.cause] += count
        if len(self.failed) < _MOST_FAILED:
            self.failed.append(reply)

    def _untried(self, kinds: tuple[str, ...]) -> list[str]:
        return [kind for kind in kinds if kind not in self.passed_kinds and kind != "cancelled"]

    def _settle_refusals(self) -> None:
        """A refusal is blamed on the one kind in it that has never passed. With none, it is an error."""
        for kinds, (_, reply) in self._refusals.items():
            if len(untried := self._untried(kinds)) == 1:
                self.refused_kinds.setdefault(untried[0], reply.message)
        self._fail_refusals([kinds for kinds in self._refusals if not self._untried(kinds)])
        for kind in [kind for kind in self.refused_kinds if kind in self.passed_kinds]:
            del self.refused_kinds[kind]

    def _fail_refusals(self, which: list[tuple[str, ...]]) -> None:
        for kinds in which:
            count, reply = self._refusals.pop(kinds)
            self.figures.refused -= count
            self._fail(reply, count)
