"""Before a switch is blamed: would less do, or something else?

A fallback brings more than another kernel. It synchronises the device, and may lower the graph mode. Those
are tried alone. So are all the other switches, since a failure that needs a combination has several cures.
"""

from collections.abc import Sequence
from dataclasses import replace

from ascend_cli.search.logic.evidence import Evidence
from ascend_cli.search.logic.halving import first_needed
from ascend_cli.search.logic.order import rival_row
from ascend_cli.search.logic.sets import within
from ascend_cli.search.logic.trials import Cause, Kind, Purpose, Switch, Undecided


def examine(evidence: Evidence, cure: Sequence[Switch], widely: bool) -> list[Cause]:
    causes = [Cause(switch) for switch in cure]
    for place, cause in enumerate(causes):
        others = [other.switch for other in causes if other is not cause]
        causes[place] = _examine(evidence, cause, others, widely)
    return _without_needless(evidence, causes)


def _examine(evidence: Evidence, cause: Cause, others: list[Switch], widely: bool) -> Cause:
    taken = [cause.switch]
    while rival := _rival(evidence, cause.switch, others, taken, widely):
        culprit = cause.switch
        taken.append(rival)
        if rival.name == culprit.control:
            # Whatever else shifts the timing may hide a race, so other cures would mean nothing.
            cheaper, dearer = (rival, culprit) if rival.cost <= culprit.cost else (culprit, rival)
            return replace(cause, switch=cheaper, alternatives=(*cause.alternatives, dearer), race=True)
        if rival.name in culprit.implies:
            cause = replace(cause, switch=rival, explains=culprit if culprit.kind is Kind.FALLBACK else None)
        elif rival.cost < culprit.cost:
            cause = replace(cause, switch=rival, alternatives=(*cause.alternatives, culprit))
        else:
            cause = replace(cause, alternatives=(*cause.alternatives, rival))
    return replace(cause, race=cause.switch.kind is Kind.SYNC)


def _rival(
    evidence: Evidence, culprit: Switch, others: list[Switch], taken: list[Switch], widely: bool
) -> Switch | None:
    """One switch that cures in the culprit's place."""
    row = rival_row(evidence, culprit, taken, widely)
    given, whole = evidence.set_of(others), evidence.set_of([*others, *row.switches])
    spoiled = [
        run for run in evidence.unexplained if within(given, run.applied) and within(run.applied, whole)
    ]
    if spoiled and widely:
        return _rival(evidence, culprit, others, taken, widely=False)
    if len(spoiled) > 1:
        raise Undecided(
            f"{culprit.name} stops the failure, but the trials that would tell why fail in another way:"
            f" {spoiled[-1].trial.seen.summary}"
        )
    rival = first_needed(evidence, others, row)
    if rival is None or evidence.refuted(applied := evidence.set_of([*others, rival])):
        return None
    evidence.prove(Purpose.CONTROL, [*others, rival], strictly=not evidence.lengthens)
    # To call a race is to say that the kernel is sound, which needs as much proof as a cure.
    if rival.kind is Kind.SYNC and len(evidence.passes(applied)) < 2:
        raise evidence.needs(Purpose.CONTROL, [*others, rival])
    return rival


def _without_needless(evidence: Evidence, causes: list[Cause]) -> list[Cause]:
    """A switch that has replaced one culprit may stop another as well."""
    for cause in causes:
        others = [other for other in causes if other is not cause]
        rest = [other.switch for other in others]
        applied = evidence.set_of(rest)
        if not evidence.refuted(applied) and evidence.passes(applied):
            return _without_needless(evidence, others)
        if not (evidence.refuted(applied) and evidence.seen_to_fail(applied)):
            raise evidence.needs(Purpose.CONTROL, rest)
    return causes
