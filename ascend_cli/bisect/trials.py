"""The types of the search: switches, the trials that apply them, and the answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from ascend_cli.accuracy.comparison import Trace
from ascend_cli.accuracy.vectors import Pooled
from ascend_cli.client.contrast import BatchDifference
from ascend_cli.client.request import Request
from ascend_cli.client.workload import StoredWorkload
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.recorder.ring import Call

WRONG_OUTPUT = "wrong_output"

StoredCall = Annotated[Call, PlainValidator(Call.from_json), PlainSerializer(Call.to_json)]


class SwitchKind(str, Enum):
    FALLBACK = "fallback"
    SYNC = "sync"  # An operator's own kernel, with the device synchronised around it.
    SETTING = "setting"
    GRAPH = "graph"


@dataclass(frozen=True)
class Switch:
    """One change to the launch that might stop the failure."""

    name: str
    kind: SwitchKind = SwitchKind.FALLBACK
    cost: int = 0
    """The lower this rank is, the less speed the switch is expected to cost."""
    implies: tuple[str, ...] = ()
    """Every switch that comes with this one, such as the lower graph mode that a host fallback needs."""
    control: str = ""
    """For a fallback, the SYNC switch that tells a bad kernel from a race."""
    broad: bool = False
    """The switch replaces several operators, so it is a cure only where none of them is."""
    value: str = ""
    """The value that a subject needs to apply the switch."""
    slow: bool = False
    """The switch slows a trial so much that it is not tried once a cure is known."""
    price: str = ""
    """What it costs, in words."""
    alters: str = ""
    """What it changes besides speed: `model`, `precision` or `api`."""
    live: bool = False
    """A running engine can take the switch and give it back."""
    live_beside: str = ""
    """It can do so only while this other switch is applied."""
    gentler: tuple[str, ...] = ()
    """The switches that do a part of what this one does, the gentlest first."""
    only_as_form: bool = False
    """The switch is tried only as a gentler form of a cure."""

    @property
    def role(self) -> str:
        """The one role that the switch changes, in a launch with roles."""
        return self.name.rpartition("/")[0]

    @property
    def plain_name(self) -> str:
        return self.name.rpartition("/")[2]


class Purpose(str, Enum):
    REPRODUCE = "reproduce"
    SEARCH = "search"
    CONTROL = "control"
    CONFIRM = "confirm"
    REFERENCE = "reference"
    SHRINK = "shrink"


@dataclass(frozen=True)
class TrialSpec:
    """A trial to run."""

    purpose: Purpose
    switches: tuple[Switch, ...] = ()
    rounds: int = 1
    """How many times to repeat the load that provoked the failure."""
    recorded: bool = True
    restart: bool = True
    """The trial starts an engine. Otherwise it switches the one that the last trial left running."""
    deferred: tuple[str, ...] = ()
    """The switches that a start leaves out, and applies once the engine runs, so that they can be undone."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(switch.name for switch in self.switches)


@dataclass(frozen=True)
class Sample:
    """A few greedy answers, embeddings or scores, by which one start's output is compared with another's."""

    traces: tuple[Trace, ...] = ()
    fault: str | None = None
    """Why there are no answers, if they held NaN or were otherwise impossible."""
    vectors: tuple[Pooled, ...] = ()
    """A pooling model's answers, which stand in place of `traces`."""


@dataclass(frozen=True)
class OutageLoad:
    """What the run of `--from` knows about the requests that met its failure."""

    batch: StoredWorkload | None = None
    differences: tuple[BatchDifference, ...] = ()
    advice: str = ""
    """What to say if the failure does not come back."""


@dataclass(frozen=True)
class Shrinking:
    """How far the failing requests have been shrunk."""

    load: StoredWorkload
    """The smallest load that has failed, or while none has, the likeliest to."""
    failures: int = 0
    """How many tests it has failed."""
    passed: tuple[frozenset[tuple[str, str]], ...] = ()
    """The parts of each load that has passed without a cure, as `shrink.parts_of` gives them."""
    differences: tuple[BatchDifference, ...] = ()
    repeats: int = 1
    """How many times a round sends the load."""

    @property
    def requests(self) -> list[Request]:
        return [request for wave in self.load.waves for request in wave.requests]


@dataclass(frozen=True)
class TrialDetails:
    """What later trials and the report need to know. The search itself reads none of it.

    The names of the fields are keys of the journal.
    """

    mode: GraphMode | None = None
    """The graph mode in effect."""
    modes: Mapping[str, GraphMode] = field(default_factory=dict)
    """The same for each role, in a launch with roles."""
    itl_ms: float | None = None
    """The median time between two tokens of the plain requests."""
    timed: tuple[str, ...] = ()
    """The switched operators that the plain requests ran, and whose cost is therefore in `itl_ms`."""
    sample: Sample | None = None
    agrees_with: int | None = None
    """The number of the trial whose output this one's was found to equal."""
    note: str = ""
    located: str = ""
    """Where the output first goes wrong, in a sentence."""
    failed_checks: tuple[str, ...] = ()
    """The groups of accuracy checks that failed."""

    part: str = ""
    """The part of the load that failed, as `ReproLoad.part` names it."""
    sent: int = 0
    """How many requests of the whole load had been sent by then."""
    involved: int = 0
    """How many requests met the failure."""
    kinds: tuple[str, ...] = ()
    """The kinds of request that met the failure and had never passed."""
    shorts: tuple[StoredWorkload, ...] = ()
    """Shorter loads that may provoke the same failure."""
    shrinking: Shrinking | None = None

    reasons: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The likeliest switches, each with the clues that speak for it."""
    ranks: tuple[str, ...] = ()
    """Each rank's state, in words."""
    operators: tuple[str, ...] = ()
    """The operators that ran."""
    calls: Mapping[str, StoredCall] = field(default_factory=dict)
    """The last call of each operator."""
    facts: Mapping[str, str] = field(default_factory=dict)
    launch: str = ""
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrialResult:
    """What a trial showed."""

    failure: str | None = None
    """The failure's signature, which is equal for two failures of one sort. None for a pass."""
    summary: str = ""
    round: int | None = None
    """The round in which the trial failed, or None where more rounds would give no further chance."""
    at_start: bool = False
    """The engine failed before any load was sent."""
    void: bool = False
    """The trial proves nothing, as when the plan did not reach every rank."""
    started: bool = True
    """The trial cost a start."""
    running: bool = False
    """The engine is still there for another trial."""
    refused_live: bool = False
    """The trial is void because the running engine would not switch."""
    like_outage: bool = False
    """The run of `--from` failed in this way too."""
    offers: tuple[Switch, ...] = ()
    """The switches that this trial showed to exist, and that no earlier trial had offered."""
    suspects: tuple[tuple[str, ...], ...] = ()
    """Names of switches: a group for each source of suspicion, the best source first."""
    odds: Mapping[str, float] = field(default_factory=dict)
    """The probability of each switch that it cures this failure. Without these, `suspects` are used."""
    shrinkable: bool = False
    """Another failure would leave fewer requests that provoke it."""
    cards: tuple[str, ...] = ()
    """The cards on which the failure struck. Those that only waited for another card are left out."""
    card_count: int = 1
    nodes: tuple[str, ...] = ()
    """The nodes of those cards."""
    node_count: int = 1
    ineffective: Mapping[str, str] = field(default_factory=dict)
    """The switches that were asked for and did not take effect, and why."""
    unchecked: bool = False
    """The trial passed, but there was nothing yet to compare its output with."""
    disproves: tuple[int, ...] = ()
    """The places in the history of earlier trials whose output this one showed to be wrong."""
    seconds: float = 0
    start_seconds: float = 0
    """The part of `seconds` that the engine took to start."""
    round_seconds: float | None = None
    """The time of one round in a running engine."""
    command: str = ""
    """The shell command that runs the trial again."""
    details: TrialDetails = field(default_factory=TrialDetails)


@dataclass(frozen=True)
class Trial:
    spec: TrialSpec
    result: TrialResult

    @property
    def passed(self) -> bool:
        return self.result.failure is None and not self.result.void


@dataclass(frozen=True)
class SearchConfig:
    confidence: float = 0.95
    budget: int = 60
    """The most starts that may be spent."""
    attempts: int = 9
    """The most starts that are spent on seeing the failure once."""
    most_rounds: int = 200
    hints: bool = True
    thorough: bool = True
    """Once a cure is known, try the gentler and cheaper ones that cost no start."""
    gentlest: bool = False
    """Spend starts on those too, and on whether the fault keeps to one card."""
    insist: bool = False
    """Rule out a rarer failure to the full `confidence`, however long the rounds take."""


class SearchVerdict(str, Enum):
    FOUND = "found"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Cause:
    """One fault, and what stops it."""

    switch: Switch
    """The cheapest switch that stops the fault."""
    alternatives: tuple[Switch, ...] = ()
    """Each of these stops the fault too, so the failure needs all of what they switch off."""
    race: bool = False
    """The operator's own kernel is sound once the device is synchronised around it."""
    explains: Switch | None = None
    """A fallback that cured only because it brought `switch` with it."""
    untried: tuple[Switch, ...] = ()
    """The gentler forms of `switch` that may cure too."""


@dataclass(frozen=True)
class RoundCounts:
    """The evidence for a cure, in counts that need no prior."""

    rounds: int
    """The rounds with the cure, of which none failed."""
    failures_without: int
    rounds_without: int
    """For a cure of several switches, this and `failures_without` are of the one that is least proven."""

    @property
    def highest_rate(self) -> float:
        """The share of failing rounds above which so many passes would come less than once in 20 times."""
        return 1 - math.pow(0.05, 1 / self.rounds)


@dataclass(frozen=True)
class Answer:
    verdict: SearchVerdict
    causes: tuple[Cause, ...] = ()
    confidence: float = 0
    reason: str = ""
    """Why there is no cure to give."""
    signature: str | None = None
    failure_rate: float | None = None
    """The estimated share of trials that fail while the fault is there."""
    not_cleared: Mapping[str, str] = field(default_factory=dict)
    """Switches that could not be tested, and why."""
    recorded: bool = True
    follows: str | None = None
    """With several cards, this is `card` or `node` if the fault keeps to one, and else `operator`."""
    prior: tuple[float, float] = (1, 1)
    """The Beta prior behind `confidence`, over the share of trials that fail while the fault is there."""
    uniform_confidence: float = 0
    """What `confidence` would be under the uniform prior, Beta(1, 1)."""
    tally: RoundCounts | None = None
    provisional: tuple[Switch, ...] = ()
    """Without a confirmed cure, the smallest set of switches that has passed and never failed."""
    open_suspects: Mapping[str, float] = field(default_factory=dict)
    """Without a confirmed cure, the likeliest switches, each with the probability that it is needed."""

    @property
    def cure(self) -> tuple[Switch, ...]:
        return tuple(cause.switch for cause in self.causes)


class NextTrial(Exception):
    """The search raises this for the first trial that it needs and the history lacks."""

    def __init__(self, spec: TrialSpec) -> None:
        self.spec = spec


class Undecided(Exception):
    """No further trial would give an answer. Its argument says why."""
