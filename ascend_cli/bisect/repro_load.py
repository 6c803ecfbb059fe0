"""The load of each trial: what it takes to provoke the failure, repeated until a pass means something.

A round is the user's load, cut off where it has failed at the latest. Before the rounds, a trial sends
shorter loads: the one likeliest request, then all that were in flight. While every failure comes from
those, they stand in for a round. A cure is confirmed with full rounds, and with the whole load.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.trials import Purpose, Trial, TrialDetails, TrialSpec
from ascend_cli.client.corpus import BISECT_OPENINGS
from ascend_cli.client.pooling_mix import pooling_body
from ascend_cli.client.request import Request, Route
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.outcome import Outcome

_GREEDY = {"temperature": 0, "max_tokens": 16, "ignore_eos": True}


@dataclass(frozen=True)
class ReproLoad:
    workload: Workload
    round: int
    part: str
    """The part of the trial: `plain`, `whole`, `round`, or `short 0` and so on."""


def plain_load(route: Route) -> Workload:
    """Every trial begins with these requests, which also measure the speed of generation."""
    requests = [
        Request.of(
            f"plain-{n}",
            {"prompt": text, **_GREEDY}
            if route.generates
            else pooling_body(route, BISECT_OPENINGS[0], [text]),
        )
        for n, text in enumerate(BISECT_OPENINGS)
    ]
    return Workload().replaying(requests[:1], requests[1:])


def loads(
    spec: TrialSpec, history: Sequence[Trial], whole: Workload, route: Route = Route.COMPLETION
) -> Iterator[ReproLoad]:
    """Yields the loads that a trial sends after the plain requests."""
    history = with_hindsight(history)
    first = first_failure(history)
    if spec.purpose is Purpose.REFERENCE:
        return
    if first is None:
        yield ReproLoad(whole, 1, "whole")
        return
    failures = [trial.result.details for trial in history if trial.result.failure and not trial.result.void]
    shorts = first.result.details.shorts
    parts = [f"short {place}" for place in range(len(shorts))]
    struck = {details.part for details in failures[1:] if details.part} - {"plain"}
    if struck and struck <= set(parts) and spec.purpose is not Purpose.CONFIRM:
        needed = max(map(parts.index, struck)) + 1
        for number in range(1, spec.rounds + 1):
            yield from (
                ReproLoad(short, number, part) for short, part in zip(shorts[:needed], parts, strict=False)
            )
        return
    yield from (ReproLoad(short, 1, part) for short, part in zip(shorts, parts, strict=True))
    sent = max(details.sent for details in failures)
    for number in range(1, spec.rounds + 1):
        # Each round needs other prompts, or the prefix cache would answer them.
        cut = replace(whole, requests=sent or 1, duration=None, seed=whole.seed + number - 1)
        yield ReproLoad(cut, number, "round") if sent else ReproLoad(plain_load(route), number, "plain")
    confirmed = any(
        trial.passed and trial.spec.purpose is Purpose.CONFIRM and set(trial.spec.names) == set(spec.names)
        for trial in history
    )
    if spec.purpose is Purpose.CONFIRM and not confirmed:
        yield ReproLoad(replace(whole, requests=None, duration=None), 1, "whole")


def with_failed_load(details: TrialDetails, load: ReproLoad, outcome: Outcome) -> TrialDetails:
    """Adds what provoked the failure, from which `loads` learns."""
    stats, involved = outcome.stats, [reply.request for reply in outcome.involved]
    sent = stats.completed + stats.failed + stats.refused + len(outcome.in_flight)
    learned = replace(details, part=load.part, kinds=tuple(outcome.suspect_kinds), involved=len(involved))
    if load.part not in ("whole", "round"):
        return learned
    likeliest = max(involved, key=lambda r: len(set(r.kinds) & set(outcome.suspect_kinds)), default=None)
    waves = [[likeliest], involved][: len(involved)] if likeliest and len(involved) < sent else []
    return replace(learned, sent=sent, shorts=tuple(Workload().replaying(wave) for wave in waves))
