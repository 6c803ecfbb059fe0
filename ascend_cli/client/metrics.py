"""What vLLM's `/metrics` says about progress, its queue and speculation."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

# A step of the engine moves at least one of these, even a step of a chunked prefill, which gives no token.
_MOVING = ("generation_tokens", "prompt_tokens", "kv_cache_usage_perc", "gpu_cache_usage_perc")
_WANTED = tuple(f"vllm:{name}" for name in (*_MOVING, "num_requests_", "spec_decode_", "engine_sleep_state"))
# A balancer shows itself within this many scrapes, by a counter that falls or a reading that comes back.
_ENOUGH_READINGS = 12
# After this many repeats for each known replica, there is very likely no replica that has not been seen.
_REPEATS_A_REPLICA = 12
_MOST_REPLICAS, _REMEMBERED = 48, 1024


@dataclass(frozen=True)
class Speculation:
    drafts: int
    draft_tokens: int
    accepted: int
    accepted_by_position: tuple[int, ...]

    def since(self, before: "Speculation | None") -> "Speculation":
        if before is None or before.drafts > self.drafts:
            return self
        earlier = dict(enumerate(before.accepted_by_position))
        return Speculation(
            self.drafts - before.drafts,
            self.draft_tokens - before.draft_tokens,
            self.accepted - before.accepted,
            tuple(count - earlier.get(at, 0) for at, count in enumerate(self.accepted_by_position)),
        )


@dataclass(frozen=True)
class Metrics:
    """One reading of `/metrics`, summed over the server's engines."""

    running: int
    waiting: int
    generated: float
    prefilled: float
    work: tuple[float, ...]
    """These values differ between two readings if the engine took a step between them."""
    work_by_engine: tuple[tuple[float, ...], ...]
    """The `work` of each data-parallel engine, in the order of their ranks."""
    asleep: bool
    speculation: Speculation | None
    deferred: int = 0
    """The requests that wait for their KV or the like, and not for room. An older vLLM counts both."""


def read_samples(text: str, prefixes: str | tuple[str, ...]) -> list[Sample]:
    """The samples of the metrics whose names have these prefixes. Malformed lines give no samples."""
    # The parser takes milliseconds over the histograms, which would show in the latencies.
    lines = "\n".join(line for line in text.splitlines() if line.startswith(prefixes))
    try:
        return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    except (ValueError, IndexError):
        return []


def parse_metrics(text: str) -> Metrics | None:
    """Parses the text of `/metrics`. Returns None where the text is not vLLM's."""
    samples = read_samples(text, _WANTED)
    sums: dict[str, float] = {}
    by_engine: dict[int, list[float]] = {}
    positions: Counter[int] = Counter()
    reasons: Counter[str] = Counter()
    asleep = False
    for sample in samples:
        name = sample.name.removeprefix("vllm:").removesuffix("_total")
        if not math.isfinite(sample.value):
            continue
        sums[name] = sums.get(name, 0) + sample.value
        if name in _MOVING and (engine := sample.labels.get("engine", "")).isdecimal():
            by_engine.setdefault(int(engine), []).append(sample.value)
        if (
            name == "spec_decode_num_accepted_tokens_per_pos"
            and sample.labels.get("position", "").isdecimal()
        ):
            positions[int(sample.labels["position"])] += int(sample.value)
        if name == "num_requests_waiting_by_reason":
            reasons[sample.labels.get("reason", "")] += int(sample.value)
        if name == "engine_sleep_state" and sample.labels.get("sleep_state") != "awake" and sample.value:
            asleep = True
    if not any(name in sums for name in _MOVING):
        return None
    speculation = None
    if "spec_decode_num_drafts" in sums:
        speculation = Speculation(
            int(sums["spec_decode_num_drafts"]),
            int(sums.get("spec_decode_num_draft_tokens", 0)),
            int(sums.get("spec_decode_num_accepted_tokens", 0)),
            tuple(count for _, count in sorted(positions.items())),
        )
    return Metrics(
        running=int(sums.get("num_requests_running", 0)),
        waiting=int(sums.get("num_requests_waiting", 0)),
        generated=sums.get("generation_tokens", 0),
        prefilled=sums.get("prompt_tokens", 0),
        work=tuple(sums.get(name, 0) for name in _MOVING),
        work_by_engine=tuple(tuple(by_engine[engine]) for engine in sorted(by_engine)),
        asleep=asleep,
        speculation=speculation,
        deferred=reasons["deferred"] if reasons else int(sums.get("num_requests_waiting", 0)),
    )


def summed(readings: Sequence[Metrics]) -> Metrics:
    """The readings of several servers, as one server with all their engines would give them."""
    drafting = [each.speculation for each in readings if each.speculation]
    positions = itertools.zip_longest(*(each.accepted_by_position for each in drafting), fillvalue=0)
    speculation = Speculation(
        sum(each.drafts for each in drafting),
        sum(each.draft_tokens for each in drafting),
        sum(each.accepted for each in drafting),
        tuple(map(sum, positions)),
    )
    return Metrics(
        running=sum(each.running for each in readings),
        waiting=sum(each.waiting for each in readings),
        generated=sum(each.generated for each in readings),
        prefilled=sum(each.prefilled for each in readings),
        work=tuple(map(sum, zip(*(each.work for each in readings), strict=True))),
        work_by_engine=tuple(work for each in readings for work in each.work_by_engine or (each.work,)),
        asleep=any(each.asleep for each in readings),
        speculation=speculation if drafting else None,
        deferred=sum(each.deferred for each in readings),
    )


class ProgressMeter:
    """Tells progress from readings that merely differ.

    Behind a balancer each scrape may reach another replica, so frozen counters still differ from scrape to
    scrape. But there are only so many replicas, and their readings come back. Only a new reading counts.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[float, ...], None] = {}
        self._last: Metrics | None = None
        self._readings = self._repeats = 0
        self._one_server = True
        self._new_after_repeats = False

    def add(self, metrics: Metrics) -> bool:
        """Whether the reading is new. The first sight of each replica is new too, but that soon ends."""
        last, is_new = self._last, metrics.work not in self._seen
        self._last, self._readings = metrics, self._readings + 1
        if last and metrics.work != last.work:
            fell = metrics.generated < last.generated or metrics.prefilled < last.prefilled
            self._one_server &= is_new and not fell
        if is_new:
            self._new_after_repeats |= bool(last) and self._repeats >= _REPEATS_A_REPLICA * len(self._seen)
            self._seen[metrics.work], self._repeats = None, 0
            if len(self._seen) > _REMEMBERED:
                del self._seen[next(iter(self._seen))]
        else:
            self._repeats += 1
        return is_new and last is not None

    @property
    def surely_moved(self) -> bool:
        """Whether no set of frozen replicas explains the readings so far."""
        rose_steadily = self._one_server and len(self._seen) > 1 and self._readings >= _ENOUGH_READINGS
        return rose_steadily or self._new_after_repeats or len(self._seen) > _MOST_REPLICAS
