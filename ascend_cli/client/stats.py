"""Latency and throughput, in memory that does not grow with the run."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ascend_cli.client.metrics import Speculation
from ascend_cli.client.request import Reply

LATENCIES = {
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "itl": "Inter-token latency",
    "e2el": "End-to-end latency",
}
PERCENTILES = (90, 95, 99)

_BUCKETS_PER_E = 200
_SHORTEST = 1e-6
_MOST_POINTS = 400
_SHORTEST_INTERVAL = 0.05


class Histogram:
    """A histogram of times. Its buckets are 0.5 % wide, which bounds the error of a percentile."""

    def __init__(self) -> None:
        self.count = 0
        self._buckets: Counter[int] = Counter()
        self._sum = self._squares = self._largest = 0.0

    def add(self, seconds: Sequence[float]) -> None:
        if seconds:
            self.count += len(seconds)
            self._sum += sum(seconds)
            self._squares += sum(map(operator.mul, seconds, seconds))
            self._largest = max(self._largest, *seconds)
            log = math.log
            self._buckets.update([round(log(time + _SHORTEST) * _BUCKETS_PER_E) for time in seconds])

    def percentile_ms(self, percent: float) -> float:
        """A percentile in milliseconds, interpolated between the two nearest samples as numpy does."""
        place = (self.count - 1) * percent / 100
        seen, lower = 0, None
        for bucket in sorted(self._buckets):
            seen += self._buckets[bucket]
            value = min(math.exp(bucket / _BUCKETS_PER_E) - _SHORTEST, self._largest)
            if lower is None and seen > math.floor(place):
                lower = value
            if lower is not None and seen > math.ceil(place):
                return max(lower + (value - lower) * (place % 1), 0) * 1000
        return 0

    def summary_ms(self) -> dict[str, float] | None:
        if not self.count:
            return None
        mean = self._sum / self.count
        summary = {
            "mean": mean * 1000,
            "median": self.percentile_ms(50),
            "std": math.sqrt(max(self._squares / self.count - mean**2, 0)) * 1000,
            **{f"p{percent}": self.percentile_ms(percent) for percent in PERCENTILES},
            "max": self._largest * 1000,
        }
        return {name: round(value, 3) for name, value in summary.items()}


@dataclass(frozen=True)
class TimelinePoint:
    at: float
    chunks: int
    """The number of chunks that have arrived so far."""
    in_flight: int
    waiting: int | None
    """The number of requests in the server's queue."""
    silent: float
    limit: float


@dataclass
class Stats:
    completed: int = 0
    """Requests that went as planned, those that we cancelled included."""
    cancelled: int = 0
    failed: int = 0
    refused: int = 0
    """Generated requests of a kind that the server does not serve."""
    input_tokens: int = 0
    output_tokens: int = 0
    duration: float = 0
    most_in_flight: int = 0
    latencies: dict[str, Histogram] = field(default_factory=lambda: {name: Histogram() for name in LATENCIES})
    speculation: Speculation | None = None
    timeline: list[TimelinePoint] = field(default_factory=list)
    _spacing: float = 0.0

    def add(self, reply: Reply) -> None:
        """Count a reply that went as planned."""
        times, tokens = reply.times, reply.output_tokens
        self.completed += 1
        self.cancelled += reply.cancelled
        self.input_tokens += reply.prompt_tokens
        self.output_tokens += tokens
        if not times:
            return
        self.latencies["ttft"].add([times[0] - reply.sent])
        self.latencies["itl"].add(list(map(operator.sub, times[1:], times)))
        if not reply.cancelled:
            self.latencies["e2el"].add([times[-1] - reply.sent])
            if tokens > 1 and len(times) > 1:
                self.latencies["tpot"].add([(times[-1] - times[0]) / (tokens - 1)])

    def mark(self, point: TimelinePoint, last: bool = False) -> None:
        """Add to the timeline, which thins out as the run goes on."""
        self.duration = point.at
        if last or not self.timeline or point.at - self.timeline[-1].at >= self._spacing:
            self.timeline.append(point)
        if len(self.timeline) > _MOST_POINTS and not last:
            self.timeline = self.timeline[::2]
            self._spacing = point.at / len(self.timeline)

    def chunk_rates(self) -> list[tuple[float, float]]:
        """The chunks per second, at each point of the timeline but the first."""
        return [
            (later.at, (later.chunks - earlier.chunks) / (later.at - earlier.at))
            for earlier, later in itertools.pairwise(self.timeline)
            if later.at - earlier.at > _SHORTEST_INTERVAL
        ]

    def per_second(self, count: float) -> float:
        return round(count / self.duration, 3) if self.duration else 0

    def named_as_vllm(self) -> dict[str, Any]:
        """The metrics under the names and in the units of `vllm bench serve --save-result`."""
        named: dict[str, Any] = {
            "duration": round(self.duration, 3),
            "completed": self.completed,
            "failed": self.failed,
            "total_input_tokens": self.input_tokens,
            "total_output_tokens": self.output_tokens,
            "request_throughput": self.per_second(self.completed),
            "output_throughput": self.per_second(self.output_tokens),
            "total_token_throughput": self.per_second(self.input_tokens + self.output_tokens),
            "max_concurrent_requests": self.most_in_flight,
        }
        for latency, histogram in self.latencies.items():
            named |= {f"{name}_{latency}_ms": value for name, value in (histogram.summary_ms() or {}).items()}
        if (spec := self.speculation) and spec.drafts and spec.draft_tokens:
            named |= {
                "spec_decode_acceptance_rate": 100 * spec.accepted / spec.draft_tokens,
                "spec_decode_acceptance_length": 1 + spec.accepted / spec.drafts,
                "spec_decode_num_drafts": spec.drafts,
                "spec_decode_draft_tokens": spec.draft_tokens,
                "spec_decode_accepted_tokens": spec.accepted,
                "spec_decode_per_position_acceptance_rates": [
                    count / spec.drafts for count in spec.accepted_by_position
                ],
            }
        return named
