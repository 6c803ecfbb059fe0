"""How likely each switch is to be a failure's cure. It does no I/O.

The odds begin as the share of upstream's fixes whose workaround lay in each feature. Then each clue, from the
weakest to the strongest, takes a part of the probability and gives it to the switches that it points to. That
part is how often such a clue is judged to be right, and is not measured. A clue's own switches share it by
their odds so far, so clues that agree add up. No switch ever reaches zero.
"""

import fnmatch
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ascend_cli.base.names import fold
from ascend_cli.bisect.clues import Clues
from ascend_cli.bisect.config_keys import knowledge
from ascend_cli.bisect.roles import in_role, of_role
from ascend_cli.bisect.switches import entry_of, features_of, features_of_operator, graph_name, operator_of
from ascend_cli.bisect.trials import Switch, SwitchKind
from ascend_cli.knowledge.schema import CureCount
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.outcome import Verdict
from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.graph_rules import GraphMode

# A switch that cured nothing upstream counts as this many fixes.
_UNSEEN = 0.3
# A feature that users turn on was in play in fewer of upstream's failures than one that is always on.
_OPT_IN = 2
# A race is rarer than a wrong kernel.
_SYNC_SHARE = 0.15
# Within a feature, the part of a clue that goes to its operators and not to its settings.
_OPERATORS_SHARE = 0.35
_ROLE_AT_FAULT = 0.9
# Piecewise graphs leave attention out, so they alone cure this share of what its fallback would.
_PIECEWISE, _MODE_SHARE = graph_name(GraphMode.PIECEWISE), 0.55


@dataclass(frozen=True)
class Chance:
    probability: float
    """That the switch is the gentlest one which cures the failure."""
    reasons: tuple[str, ...] = ()
    """The clues that speak for it, strongest first."""


@dataclass(frozen=True)
class _Pointer:
    trust: float
    reason: str
    weights: Mapping[str, float]
    """The switches that the clue points to, by name."""


def odds(
    launch: Launch | None, switches: Sequence[Switch], clues: Clues, suspects: Sequence[str] = ()
) -> dict[str, Chance]:
    """A chance for each switch, likeliest first. What is missing from 1 is the chance that none cures.

    `launch` is None for a program that is not vLLM, and `suspects` are the user's guesses.
    """
    if launch and launch.roles:
        return _odds_by_role(launch, switches, clues, suspects)
    now = _prior(switches, clues.verdict)
    reasons: dict[str, list[str]] = {name: [] for name in now}
    for pointer in sorted(_pointers(launch, switches, clues, suspects), key=lambda one: one.trust):
        shares = {name: weight * math.sqrt(now[name]) for name, weight in pointer.weights.items()}
        if not (total := sum(shares.values())):
            continue
        for name, before in now.items():
            now[name] = (1 - pointer.trust) * before + pointer.trust * shares.get(name, 0) / total
            if now[name] > before or shares.get(name, 0) / total >= 0.5:
                reasons[name].insert(0, pointer.reason)
    for name in _attention_in_a_graph(switches, clues):
        now[_PIECEWISE] += now[name] * _MODE_SHARE
        now[name] *= 1 - _MODE_SHARE
        reasons[_PIECEWISE].insert(0, "it leaves the stalled operator out of the graph")
    return {
        name: Chance(now[name], tuple(reasons[name])) for name in sorted(now, key=lambda name: -now[name])
    }


def _odds_by_role(
    launch: Launch, switches: Sequence[Switch], clues: Clues, suspects: Sequence[str]
) -> dict[str, Chance]:
    """The role at fault gets most of the odds. The others may have sent it what it fails on."""
    found: dict[str, Chance] = {}
    for name, role in launch.roles.items():
        share = 1 / len(launch.roles)
        if clues.role in launch.roles:
            share = (1 - _ROLE_AT_FAULT) * share + (_ROLE_AT_FAULT if name == clues.role else 0)
        innocent = clues.role in launch.roles and name != clues.role
        guesses = [guess.removeprefix(f"{name}/") for guess in suspects]
        own = odds(role, of_role(name, switches), Clues(clues.verdict) if innocent else clues, guesses)
        found |= {
            in_role(name, key): Chance(share * one.probability, one.reasons) for key, one in own.items()
        }
    return dict(sorted(found.items(), key=lambda item: -item[1].probability))


def named_by(guess: str, switch: Switch) -> bool:
    """Whether a `--suspect` names the switch: by its name, a glob, its operator's last part, or a feature."""
    names = [switch.name, switch.plain_name, switch.name.rpartition("::")[2]]
    names += () if operator_of(switch) else features_of(switch)
    names += [entry.id] if (entry := entry_of(switch)) else []
    return any(fnmatch.fnmatchcase(fold(name), fold(guess)) for name in names)


def _prior(switches: Sequence[Switch], verdict: Verdict | None) -> dict[str, float]:
    table, features = knowledge().odds, knowledge().features
    settings = [switch for switch in switches if not operator_of(switch)]
    members = Counter(name for switch in settings for name in features_of(switch)[:1])
    weights = {}
    for switch in settings:
        weights[switch.name] = _UNSEEN
        for name in features_of(switch)[:1]:
            scale = _OPT_IN if name in features and not features[name].default else 1
            weights[switch.name] += (
                scale * _count(table.cures.get(name, CureCount()), verdict) / members[name]
            )
    operators = _by_operator(switches, dict.fromkeys(filter(None, map(operator_of, switches)), 1))
    total = sum(operators.values())
    weights |= {name: _count(table.fallback_cures, verdict) * own / total for name, own in operators.items()}
    total = sum(weights.values()) + _count(table.no_cure, verdict)
    return {name: weight / total for name, weight in weights.items()}


def _count(cures: CureCount, verdict: Verdict | None) -> float:
    """Crashes were not counted, so they are taken to lie between the other two."""
    if verdict is Verdict.HANG:
        return cures.hang
    return cures.wrong_output if verdict is Verdict.GARBLED else (cures.hang + cures.wrong_output) / 2


def _pointers(
    launch: Launch | None, switches: Sequence[Switch], clues: Clues, suspects: Sequence[str]
) -> Iterator[_Pointer]:
    def named(names: Iterable[str]) -> dict[str, float]:
        return {s.name: 1 for s in switches if any(fnmatch.fnmatchcase(s.name, name) for name in names)}

    if launch:
        exported = {*launch.config.env, *launch.inherited.values}
        yield _Pointer(0.15, "the launch sets it", {s.name: 1 for s in switches if s.name in exported})
    kinds = knowledge().odds.request_kinds
    reached = [feature for feature, own in kinds.items() if set(own) & set(clues.kinds)]
    yield _Pointer(
        0.4, "only the failing requests reach it", _by_feature(switches, dict.fromkeys(reached, 1))
    )
    yield _Pointer(0.1, "it often breaks such requests", _by_feature(switches, _triggers_of(reached)))
    ran = _by_operator(switches, dict.fromkeys(clues.only_when_failing, 1))
    yield _Pointer(0.35 if clues.on_device else 0.15, "only the failing requests ran it", ran)
    yield _Pointer(0.3, "the doctor suspects it", _by_feature(switches, _falling(clues.diagnosed)))
    in_stack = _by_feature(switches, _falling(clues.in_stack))
    yield _Pointer(0.25 if clues.on_device else 0.5, "the traceback runs through its feature", in_stack)
    replaces = knowledge().odds.replaces
    replaced = [name for frame in clues.frames for name, functions in replaces.items() if frame in functions]
    around = _by_operator(switches, _falling(replaced))
    yield _Pointer(0.3 if clues.on_device else 0.55, "it replaces a function in the traceback", around)
    yield from _of_the_recorder(switches, clues)
    yield _Pointer(0.7, "the values are right without it", _by_feature(switches, _falling(clues.located_in)))
    located = _by_operator(switches, dict.fromkeys(clues.located, 1))
    yield _Pointer(0.4 if clues.located_in else 0.85, "the first wrong value comes from it", located)
    yield _Pointer(0.4, "a known fault of this chip and release", named(clues.known))
    yield _Pointer(0.9, "the log shows a known fault", named(clues.recognised))
    guessed = {s.name: 1.0 for s in switches if any(named_by(guess, s) for guess in suspects)}
    yield _Pointer(0.6, "you suspect it", guessed)


def _of_the_recorder(switches: Sequence[Switch], clues: Clues) -> Iterator[_Pointer]:
    operators = {name: 1 / place for place, name in enumerate(clues.recorded, 1)}
    if clues.idle:
        hosts = _by_feature(switches, dict.fromkeys(knowledge().odds.on_the_host, 1))
        yield _Pointer(0.6, "requests waited while the device was idle", hosts)
    if not clues.on_device:
        # An operator that refuses its arguments was more often given wrong ones than is wrong itself.
        yield _Pointer(0.2, "the error came from it", _by_operator(switches, operators))
        return
    if clues.in_graph:
        yield _Pointer(0.3, "the device stopped in a graph", _by_feature(switches, {"graphs": 1}))
        # The order of a whole graph's operators says nothing.
        operators = operators if len(operators) <= 2 else dict.fromkeys(operators, 1)
    if len(operators) <= 2:
        own = [feature for name in operators for feature in features_of_operator(name)]
        settings = [switch for switch in switches if not operator_of(switch)]
        owners = _by_feature(settings, dict.fromkeys(own, 1))
        yield _Pointer(0.4, "the stalled operator belongs to it", owners)
        yield _Pointer(0.2, "it often breaks the stalled operator", _by_feature(settings, _triggers_of(own)))
    trust = 0.85 if clues.certain else 0.75 if len(operators) <= 2 else 0.5
    yield _Pointer(trust, "the recorder suspects it", _by_operator(switches, operators))


def _attention_in_a_graph(switches: Sequence[Switch], clues: Clues) -> Iterator[str]:
    """The fallback of attention that stalled in a full graph, if it needs piecewise graphs anyway."""
    suspects = clues.recorded if clues.in_graph and len(clues.recorded) <= 2 else ()
    can_lower = any(switch.name == _PIECEWISE for switch in switches)
    for switch in switches:
        entry = CATALOGUE.get(switch.name) if switch.name in suspects else None
        if can_lower and entry and entry.place is Place.ATTENTION and _PIECEWISE in switch.implies:
            yield switch.name


def _falling(names: Iterable[str]) -> dict[str, float]:
    return {name: 0.5**place for place, name in enumerate(dict.fromkeys(names))}


def _triggers_of(names: Sequence[str]) -> dict[str, float]:
    features = knowledge().features
    return _falling(trigger for name in names if name in features for trigger in features[name].triggers)


def _by_operator(switches: Iterable[Switch], weights: Mapping[str, float]) -> dict[str, float]:
    return {
        switch.name: weights[operator] * (_SYNC_SHARE if switch.kind is SwitchKind.SYNC else 1)
        for switch in switches
        if (operator := operator_of(switch)) and operator in weights
    }


def _by_feature(switches: Sequence[Switch], weights: Mapping[str, float]) -> dict[str, float]:
    found: dict[str, float] = {}
    for feature, weight in weights.items():
        own = [s for s in switches if s.kind is not SwitchKind.SYNC and feature in features_of(s)]
        operators = sum(bool(operator_of(switch)) for switch in own)
        for switch in own:
            is_operator = bool(operator_of(switch))
            share = _OPERATORS_SHARE / operators if is_operator else 1 / (len(own) - operators)
            found[switch.name] = found.get(switch.name, 0) + weight * share
    return found
