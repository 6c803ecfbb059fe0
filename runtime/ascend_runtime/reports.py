"""What each process reports back, and how to read it.

A process keeps `<host>-<pid>.json`, `.ring` and `.stacks` in the folder that ASCEND_CLI_REPORTS names. Where
that folder does not exist (a Ray worker on another node) it prints its report instead, and whoever reads
the engine's log files it with `keep_logged_report`.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan, Tier
from ascend_runtime.recorder import ring
from ascend_runtime.recorder.groups import RankGroup

VARIABLE = "ASCEND_CLI_REPORTS"
VERSION = 1
# A report on disk is at most this many seconds behind its process, and a logged one at most LOGGED_INTERVAL.
INTERVAL = 0.25
LOGGED_INTERVAL = 3.0
# While steps flow and nothing is recorded, a report waits for this long, unless it is asked for.
BUSY_INTERVAL = 1.0

_LOGGED = re.compile(r"ASCEND_CLI_REPORT [a-z]+ ([A-Za-z0-9+/=]+)")
_MOST_LOGGED_BYTES = 8 << 20


@dataclass(frozen=True)
class Report:
    host: str
    pid: int
    # `Plan.digest` of the plan that arrived.
    plan: str
    # Only workers have a rank. It counts across data-parallel groups.
    rank: int | None = None
    device: int | None = None
    # starting, init_device, load_model, profile, warm_up, ready
    stage: str = "starting"
    # The mode in effect; known once the stage is `ready`, unless `notes` says why not.
    graph_mode: GraphMode | None = None
    graphs_captured: int = 0
    graph_replays: int = 0
    # Model steps that had tokens to compute and have returned.
    steps: int = 0
    # What was really switched. How often it ran is in `calls`.
    switched: Mapping[str, Tier] = field(default_factory=dict)
    synchronised: tuple[str, ...] = ()
    # Named by the plan, but left alone, and why.
    refused: Mapping[str, str] = field(default_factory=dict)
    # Those in replayed graphs included. Of all operators when recording, else of the switched ones.
    calls: Mapping[str, int] = field(default_factory=dict)
    # The operators that ran and could be switched, with their tiers other than `vendor`.
    tiers: Mapping[str, tuple[Tier, ...]] = field(default_factory=dict)
    # The operators in each captured graph, by the number that `graph::replay` is recorded with.
    graphs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Each operator's latest call, when recording.
    last_calls: Mapping[str, ring.Call] = field(default_factory=dict)
    # Hooks that found nothing to attach to, and the like.
    notes: tuple[str, ...] = ()
    # The signal on which this process writes its stacks, and its start time, which tells a reused pid.
    stacks_signal: int | None = None
    started: int | None = None
    written_at: float = 0.0
    # Where in a graph the device stands. It is read only while the device is held up, or after a failure.
    marker: ring.Marker | None = None
    # This rank's answer to a command of the control channel, if that raised.
    failed_command: Mapping[str, Any] | None = None
    # The groups in which it has called a collective, when recording.
    groups: tuple[RankGroup, ...] = ()
    # The node's number for `device`, where ASCEND_RT_VISIBLE_DEVICES has renumbered the cards.
    card: int | None = None

    @property
    def stem(self) -> str:
        return file_stem(self.host, self.pid)

    @property
    def captured(self) -> frozenset[str]:
        """The operators that are in some graph. As in `calls`, torch's collectives are left out."""
        return frozenset(
            name for held in self.graphs.values() for name in held if not name.startswith("c10d::")
        )

    @property
    def hits(self) -> dict[str, int]:
        return {name: self.calls.get(name, 0) for name in (*self.switched, *self.synchronised)}

    @property
    def progress(self) -> int:
        """Grows while the process does any work that we can see, during start-up too."""
        return self.steps + self.graphs_captured + self.graph_replays + sum(self.calls.values())

    def to_json(self) -> dict[str, Any]:
        calls = {name: call.to_json() for name, call in self.last_calls.items()}
        marker = self.marker and self.marker.to_json()
        groups = [group.to_json() for group in self.groups]
        return {"version": VERSION, **vars(self), "last_calls": calls, "marker": marker, "groups": groups}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Report":
        if stored["version"] != VERSION:
            raise ValueError(f"a report of version {stored['version']}")
        stored = {"marker": None, "failed_command": None, "groups": (), "card": None, **stored}
        parts = {part.name: stored[part.name] for part in fields(cls)}
        parts.update(
            marker=parts["marker"] and ring.Marker.from_json(parts["marker"]),
            pid=int(parts["pid"]),
            rank=None if parts["rank"] is None else int(parts["rank"]),
            groups=tuple(map(RankGroup.from_json, parts["groups"])),
            graph_mode=parts["graph_mode"] and GraphMode(parts["graph_mode"]),
            switched={name: Tier(tier) for name, tier in parts["switched"].items()},
            synchronised=tuple(parts["synchronised"]),
            tiers={name: tuple(map(Tier, tiers)) for name, tiers in parts["tiers"].items()},
            graphs={number: tuple(names) for number, names in parts["graphs"].items()},
            last_calls={name: ring.Call.from_json(call) for name, call in parts["last_calls"].items()},
            notes=tuple(parts["notes"]),
        )
        return cls(**parts)


def file_stem(host: str, pid: int) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', host)[:64]}-{pid}"


def write_report(report: Report, folder: Path) -> None:
    draft = folder / f"{report.stem}.draft"
    draft.write_text(json.dumps(report.to_json()))
    draft.replace(folder / f"{report.stem}.json")


def read_reports(folder: Path) -> list[Report]:
    """Every process's latest report: workers first, by rank."""
    reports = []
    for path in folder.glob("*.json"):
        try:
            reports.append(Report.from_json(json.loads(path.read_bytes())))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue  # Not ours. A rank without a readable report is caught by `plan_problems`.
    return sorted(reports, key=lambda report: (report.rank is None, report.rank, report.host, report.pid))


def workers(reports: Iterable[Report]) -> list[Report]:
    return [report for report in reports if report.rank is not None]


def read_recording(folder: Path, report: Report, context: int = ring.SLOTS) -> ring.Recording | None:
    try:
        return ring.parse((folder / f"{report.stem}.ring").read_bytes(), context)
    except (OSError, ValueError):
        return None


def log_line(report: Report, recording: bytes) -> str:
    parts = {"report": report.to_json(), "ring": recording.decode("latin-1")}
    packed = base64.b64encode(zlib.compress(json.dumps(parts).encode())).decode()
    # Ray folds lines that differ only in words with digits, so each line gets a word of letters.
    word = "".join(chr(ord("a") + int(digit, 16)) for digit in f"{zlib.crc32(packed.encode()):08x}")
    return f"ASCEND_CLI_REPORT {word} {packed}"


def keep_logged_report(line: str, folder: Path) -> bool:
    """File the report that this line of the engine's output carries. False if it carries none."""
    if not (match := _LOGGED.search(line)):
        return False
    try:
        parts = json.loads(zlib.decompressobj().decompress(base64.b64decode(match[1]), _MOST_LOGGED_BYTES))
        report, recording = Report.from_json(parts["report"]), parts["ring"].encode("latin-1")
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error):
        return False  # Cut by another process's output. The next one will do.
    if recording:
        (folder / f"{report.stem}.ring").write_bytes(recording)
    write_report(report, folder)
    return True


def calls_between(before: Iterable[Report], after: Iterable[Report]) -> dict[str, int]:
    """The operators that ran between two readings. Take each after `stacks.refresh_reports`."""
    earlier = {report.stem: report.calls for report in before}
    calls: dict[str, int] = {}
    for report in after:
        for name, count in report.calls.items():
            if (more := count - earlier.get(report.stem, {}).get(name, 0)) > 0:
                calls[name] = calls.get(name, 0) + more
    return calls


def plan_problems(plan: Plan, reports: Iterable[Report], ranks: int) -> list[str]:
    """Why the plan cannot be trusted to be in effect on that many workers. Any problem voids a trial."""
    arrived = workers(reports)
    problems = [
        f"Rank {report.rank} runs plan {report.plan}, not {plan.digest}."
        for report in arrived
        if report.plan != plan.digest
    ]
    if (count := len({report.rank for report in arrived})) < ranks:
        problems.append(f"Only {count} of {ranks} ranks reported that the operator plan reached them.")
    return problems


def refusals(reports: Iterable[Report]) -> dict[str, dict[int | None, str]]:
    """The plan's names that a worker left alone, each with the reason by rank."""
    refused: dict[str, dict[int | None, str]] = {}
    for report in workers(reports):
        for name, reason in report.refused.items():
            if name not in report.switched and name not in report.synchronised:
                refused.setdefault(name, {})[report.rank] = reason
    return refused


def fallbacks_in_effect(reports: Iterable[Report], ranks: int) -> dict[str, Tier] | None:
    """The operators that every worker has switched. None until that many workers have reported."""
    arrived = workers(reports)
    if len({report.rank for report in arrived}) < max(ranks, 1):
        return None
    return {
        name: tier
        for name, tier in arrived[0].switched.items()
        if all(report.switched.get(name) is tier for report in arrived)
    }


def unused_switches(plan: Plan, reports: Iterable[Report]) -> dict[str, str]:
    """The plan's names and globs that have had no effect so far, each with a sentence that says why."""
    reports = list(reports)
    called = {name for report in reports for name, count in report.hits.items() if count}
    refused = {name: reason for report in reports for name, reason in report.refused.items()}
    unused = {}
    for name in (*plan.fallbacks, *sorted(plan.synchronised)):
        alone = Plan({name: Tier.HOST})
        if name in refused:
            unused[name] = f"{name} was not switched: {refused[name]}."
        elif not any(alone.tier_of(operator) is Tier.HOST for operator in called):
            unused[name] = f"{name} was never called, so switching it changed nothing."
    return unused
