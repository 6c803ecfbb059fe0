"""The row in which the switches are searched: suspects first, then the cheapest."""

from ascend_cli.search.logic.evidence import Evidence
from ascend_cli.search.logic.halving import Row
from ascend_cli.search.logic.sets import within
from ascend_cli.search.logic.trials import Kind, Purpose, Switch

# Against the weight of all switches that nothing speaks against: the best source of suspicion, and each next.
_BEST_SOURCE, _NEXT_SOURCE = 2.0, 0.2
_HOPELESS = 0.01


def main_row(evidence: Evidence) -> Row:
    """New switches and new suspects never move what has been halved already, or its trials would be lost."""
    controls = {switch.control for switch in evidence.switches.values()}
    plain = [s for s in evidence.switches.values() if s.name not in controls and evidence.usable(s)]
    weights = dict.fromkeys((switch.name for switch in plain), 1.0)
    suspects = _suspects(evidence, set(weights)) if evidence.goal.hints else {}
    for name, share in suspects.items():
        weights[name] += share * len(plain)
    first = [evidence.switches[name] for name in suspects]
    return Row([*first, *(s for s in plain if s.name not in suspects)], weights, _HOPELESS, Purpose.SEARCH)


def _suspects(evidence: Evidence, known: set[str]) -> dict[str, float]:
    shares: dict[str, float] = {}
    suspected = 0
    for run in evidence.runs:
        if not within(run.applied, suspected):
            break
        if not run.trial.seen.suspects:
            continue
        share = _BEST_SOURCE
        for group in run.trial.seen.suspects:
            names = [name for name in group if name in known and name not in run.trial.ask.names]
            for name in names:
                shares[name] = max(shares.get(name, 0), share / len(names))
            share *= _NEXT_SOURCE if names else 1
        # What this failure points at goes before the lesser suspects of earlier ones.
        tried = run.trial.ask.names
        shares = dict(sorted(shares.items(), key=lambda item: (0, 0) if item[0] in tried else (1, -item[1])))
        suspected = evidence.set_of(evidence.switches[name] for name in shares)
    return shares


def rival_row(evidence: Evidence, culprit: Switch, taken: list[Switch], widely: bool) -> Row:
    """What might cure in the culprit's place: first what comes with its fallback, then all else, by cost.

    As a rule nothing does, and one trial with the whole row shows it.
    """
    known = evidence.switches
    control = [known[culprit.control]] if culprit.control in known else []
    implied = {name for switch in (culprit, *control) for name in switch.implies}
    near = [*sorted((known[name] for name in implied if name in known), key=_cheapest), *control]
    controls = {switch.control for switch in known.values()}
    far = [s for s in known.values() if widely and s.name not in controls and not (s.broad or s.slow)]
    names = {switch.name for switch in taken}
    row = [
        switch
        for switch in dict.fromkeys([*near, *sorted(far, key=_cheapest)])
        if evidence.usable(switch) and not names.intersection((switch.name, *switch.implies))
    ]
    # Controls, settings and other operators are each about as likely, as a class, to hold a rival.
    classes = {
        s.name: "near" if s in near else "operator" if s.kind is Kind.FALLBACK else "setting" for s in row
    }
    sizes = {name: list(classes.values()).count(name) for name in ("near", "operator", "setting")}
    return Row(row, {name: 1 / sizes[kind] for name, kind in classes.items()}, 0.7, Purpose.CONTROL)


def _cheapest(switch: Switch) -> tuple[int, int]:
    return switch.cost, len(switch.implies)
