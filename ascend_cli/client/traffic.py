"""What the black box held: other people's recent requests, and the batch that the engine did not finish.

It is read from the workers' files, and stored as `requests.json`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict

from ascend_cli.base.files import FileFormat
from ascend_cli.base.folders import write_whole
from ascend_cli.client.contrast import BatchDifference, BatchRow, differences, request_traits
from ascend_runtime.blackbox import Keep, file
from ascend_runtime.blackbox.file import BoxContents, StepRecord

REQUESTS = "requests.json"


@dataclass(frozen=True)
class KeptRequest:
    """Times are seconds since the epoch. A request arrives when the engine first schedules it."""

    name: str
    arrived: float
    prompt_tokens: int
    parts: tuple[tuple[int, int], ...]
    """Each part of the prompt, as a label and its end. Prompts share the parts that have the same label."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Under the names that clients send. Those at vLLM's defaults are left out."""
    withheld: Mapping[str, int | str] = field(default_factory=dict)
    """The parameters whose text or ids were not kept, each with its number of items or its kind."""
    cached_tokens: int = 0
    task: str | None = None
    """The task of a pooling request."""
    media: tuple[str, ...] = ()
    adapter: str | None = None
    engine: int = 0
    ended: float | None = None
    ending: Literal["stop", "length", "cancelled"] | None = None
    output_tokens: int = 0
    """For a request that has not ended, the count before its last step."""
    id: str | None = None
    tokens: tuple[int, ...] | None = None
    """Only `full` keeps the id and the prompt's tokens."""


@dataclass(frozen=True)
class FailedBatch:
    step: int
    time: float
    engine: int
    rows: tuple[BatchRow, ...]
    exact: bool = True
    """False if the writer could not see steps end, and the rows are those of all that may have been open."""
    differences: tuple[BatchDifference, ...] = ()


@dataclass(frozen=True)
class Traffic:
    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: int
    keep: Keep
    vocabulary: int
    context: int
    batch: FailedBatch | None
    """None if every step had finished."""
    requests: tuple[KeptRequest, ...]
    """In the order of arrival."""
    engines: tuple[int, ...] = (0,)
    """The data-parallel engines whose black boxes were read."""

    @property
    def in_batch(self) -> list[tuple[BatchRow, KeptRequest]]:
        named = {request.name: request for request in self.requests}
        rows = self.batch.rows if self.batch else ()
        return [(row, named[row.request]) for row in rows if row.request in named]

    def shifted(self, seconds: float) -> "Traffic":
        """The same on a clock that is ahead by this much."""
        requests = (
            replace(one, arrived=one.arrived + seconds, ended=one.ended and one.ended + seconds)
            for one in self.requests
        )
        batch = self.batch and replace(self.batch, time=self.batch.time + seconds)
        return replace(self, batch=batch, requests=tuple(requests))


TRAFFIC = FileFormat(
    "list of kept requests",
    1,
    Traffic,
    f"Remove {REQUESTS}, and it is read again from the files in ranks/.",
    most_bytes=512 * 2**20,
)


def read_traffic(reports_folder: Path) -> Traffic | None:
    """Reads the black box of each engine. Returns None if there is none."""
    engines: dict[int, Traffic] = {}
    # A folder may have served several starts, of which the last counts.
    for path in sorted(reports_folder.glob(f"*{file.SUFFIX}"), key=_changed):
        try:
            box = file.parse(path.read_bytes())
            engines[box.facts["engine"]] = _of_one_engine(box)
        except (OSError, ValueError, LookupError, TypeError):
            continue  # The file is damaged, and the other engines' files may still tell.
    return joined_traffic(engines.values())


def joined_traffic(parts: Iterable[Traffic]) -> Traffic | None:
    """The traffic of several engines as one. Of parts that have the same engine, the first counts."""
    distinct: list[Traffic] = []
    engines: set[int] = set()
    for part in parts:
        if engines.isdisjoint(part.engines):
            distinct.append(part)
            engines.update(part.engines)
    if not distinct:
        return None
    # An engine that stalls holds up the others at their next collective, so the earliest is at fault.
    batches = [traffic.batch for traffic in distinct if traffic.batch]
    requests = [request for traffic in distinct for request in traffic.requests]
    return replace(
        distinct[0],
        batch=min(batches, key=lambda batch: batch.time, default=None),
        requests=tuple(sorted(requests, key=lambda request: request.arrived)),
        engines=tuple(sorted(engines)),
    )


def save_traffic(traffic: Traffic, folder: Path) -> None:
    """Writes one request a line, so that the file can be searched and read."""
    others = {key: value for key, value in asdict(replace(traffic, requests=())).items() if key != "requests"}
    head = json.dumps({**others, "requests": None}, indent=1)
    stated = (
        {k: v for k, v in vars(request).items() if v not in (None, (), {})} for request in traffic.requests
    )
    lines = ",\n".join(f"  {json.dumps(request)}" for request in stated)
    write_whole(folder / REQUESTS, f"{head.rpartition('null')[0]}[\n{lines}\n ]\n}}\n")


def _changed(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0


def _of_one_engine(box: BoxContents) -> Traffic:
    facts, engine = box.facts, box.facts["engine"]
    records: dict[int, dict[str, Any]] = {}
    for record in box.requests:
        records.setdefault(record["serial"], {}).update(record)
    records = {serial: record for serial, record in sorted(records.items()) if "arrived" in record}
    reached = {
        serial: computed + scheduled
        for step in box.steps
        for serial, computed, scheduled in zip(step.serials, step.computed, step.scheduled, strict=True)
    }
    # The choices of a request with n > 1 become one request again.
    families: dict[int, list[dict[str, Any]]] = {}
    for serial, record in records.items():
        families.setdefault(record.get("choice_of", serial), []).append(record)
    requests: dict[int, KeptRequest] = {}
    for family in families.values():
        request = _request(family, reached, facts)
        requests |= {record["serial"]: request for record in family}
    return Traffic(
        TRAFFIC.version,
        Keep(facts["keep"]),
        facts["vocabulary"],
        facts["context"],
        _failed_batch(box, requests, engine),
        tuple(requests[family[0]["serial"]] for family in families.values()),
        (engine,),
    )


def _request(
    family: Sequence[Mapping[str, Any]], reached: Mapping[int, int], facts: Mapping[str, Any]
) -> KeptRequest:
    first, engine = family[0], facts["engine"]
    length = first["parts"][-1][1]
    made = max(one.get("made", max(reached.get(one["serial"], 0) - length, 0)) for one in family)
    ended = max(one["ended"] for one in family) if all("ended" in one for one in family) else None
    ending = first["ending"] if ended else None
    if ending == "abort":
        # vLLM's front end finds a stop string, and then ends the request just as a client's hang-up does.
        is_stop = "stop" in first.get("withheld", ()) or "repetition_detection" in first["parameters"]
        ending = "length" if length + made >= facts["context"] else "stop" if is_stop else "cancelled"
    choices = {"n": len(family)} if len(family) > 1 else {}
    return KeptRequest(
        name=f"request-{first['serial']}" + (f"-dp{engine}" if engine else ""),
        arrived=first["arrived"],
        prompt_tokens=length,
        parts=tuple((label + (engine << 32), end) for label, end in first["parts"]),
        parameters={**first.get("parameters", {}), **choices, **first.get("content", {})},
        withheld={} if "content" in first else first.get("withheld", {}),
        cached_tokens=first.get("cached", 0),
        task=first.get("task"),
        media=tuple(first.get("media", ())),
        adapter=first.get("adapter"),
        engine=engine,
        ended=ended,
        ending=ending,
        output_tokens=made,
        id=first.get("id"),
        tokens=tuple(first["tokens"]) if first.get("tokens") else None,
    )


def _failed_batch(box: BoxContents, requests: Mapping[int, KeptRequest], engine: int) -> FailedBatch | None:
    blind = box.facts["blind_steps"]
    failed = box.steps[-blind:] if blind else [step for step in box.steps if step.number > box.done][:1]
    if not failed:
        return None
    traits = {
        request.name: request_traits(
            {**request.withheld, **request.parameters}, request.media, request.adapter
        )
        for request in requests.values()
    }
    passed = [
        (list(_rows(step, requests)), step.preempted) for step in box.steps if step.number < failed[0].number
    ]
    rows = [row for step in failed for row in _rows(step, requests)]
    finished = [request.name for request in requests.values() if request.ending in ("stop", "length")]
    found = differences((rows, failed[0].preempted), passed, traits, finished)
    return FailedBatch(failed[0].number, failed[0].time, engine, tuple(rows), not blind, found)


def _rows(step: StepRecord, requests: Mapping[int, KeptRequest]) -> Iterator[BatchRow]:
    for serial, scheduled, computed, drafts in zip(
        step.serials, step.scheduled, step.computed, step.drafts, strict=True
    ):
        if request := requests.get(serial):
            yield BatchRow(
                request.name, request.prompt_tokens, request.cached_tokens, computed, scheduled, drafts
            )
