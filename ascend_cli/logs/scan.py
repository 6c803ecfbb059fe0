"""The scanner finds which patterns a log holds, and where, in one pass and in constant memory.

An automaton searches the log's UTF-8 bytes for every pattern's needle at once, and only lines with a needle
are decoded. A line that differs from an earlier one in its digits alone reuses that line's result. Where a
pattern that could match it depends on digits, only the line's time may differ. A bounded number of blocks,
around the errors and the launch, are also read line by line.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ahocorasick_rs import BytesAhoCorasick, Implementation

from ascend_cli.base.text import clean
from ascend_cli.knowledge.patterns import Pattern, parse_pattern
from ascend_cli.logs import lines
from ascend_cli.logs.excerpts import Excerpts, Interest
from ascend_cli.logs.launches import LAUNCH_NEEDLES, LaunchNotes
from ascend_cli.logs.lines import Alarm
from ascend_cli.logs.rows import rejoined
from ascend_cli.logs.tracebacks import Traceback

_KEPT = 16
_MOST_SHAPES = 4096
# Of a longer line, only its start and this much on each side of a needle are read.
_REACH = 1500
_LINE_START = 200
_MOST_REPORT_BYTES = 2 * 2**20
_EDGE_BYTES = 2**15
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
# A pattern can tell one digit from another if it holds a digit, or a regular expression of its own.
_READS_DIGITS = re.compile(r"[0-9]|\{[a-z_]+:")
_MINUTES_AND_SECONDS = re.compile(rb":\d\d:\d\d[.,\d]*")
_REPORT_NEEDLES = (
    *("PyTorch version:", "vLLM Version", "vLLM Ascend Version", "[pip3] ", "Bus-Id"),
    *(f"vllm{dash}ascend{after}" for dash in "-_" for after in ("  ", "==")),
)


@dataclass(frozen=True)
class Hit:
    line: int
    raw: bytes

    @property
    def text(self) -> str:
        """The line is decoded late, since few hits are ever shown."""
        return _readable(self.raw)


@dataclass
class Sightings:
    """This counts hits, and keeps only the first few and the last few."""

    count: int = 0
    first: list[Hit] = field(default_factory=list)
    last: deque[tuple[int, bytes]] = field(default_factory=lambda: deque(maxlen=_KEPT))

    def add(self, line: int, raw: bytes) -> None:
        self.count += 1
        if self.count <= _KEPT:
            self.first.append(Hit(line, raw))
        else:
            self.last.append((line, raw))

    @property
    def hits(self) -> list[Hit]:
        return [*self.first, *(Hit(line, raw) for line, raw in self.last)]


@dataclass
class Scan:
    name: str
    lines: int = 0
    seen: dict[str, Sightings] = field(default_factory=dict)
    """The keys are the patterns that matched."""
    alarms: dict[Alarm, Sightings] = field(default_factory=dict)
    """These lines report an error, and match no pattern of an error."""
    report: bytes = b""
    """These parts of the log look like a description of the environment."""
    head: bytes = b""
    tail: bytes = b""
    tracebacks: list[Traceback] = field(default_factory=list)
    notes: LaunchNotes = field(default_factory=LaunchNotes)

    def hits(self, patterns: Iterable[str]) -> list[tuple[str, Hit]]:
        found = [
            (pattern, hit) for pattern in patterns if pattern in self.seen for hit in self.seen[pattern].hits
        ]
        return sorted(found, key=lambda pair: pair[1].line)


class Scanner:
    def __init__(self, errors: Iterable[str], harmless: Iterable[str], context: Iterable[str]) -> None:
        """A `harmless` pattern silences the others on its line. A `context` one explains no error."""
        self._errors = set(errors)
        self._harmless = set(harmless)
        self._by_needle: dict[bytes, list[Pattern]] = {
            needle.encode(): [] for needle in (*lines.ALARM_NEEDLES, *_REPORT_NEEDLES, *LAUNCH_NEEDLES)
        }
        for pattern in map(parse_pattern, sorted({*self._errors, *self._harmless, *context})):
            self._by_needle.setdefault(pattern.needle.encode(), []).append(pattern)
        self._needles = list(self._by_needle)
        self._report_needles = {self._needles.index(needle.encode()) for needle in _REPORT_NEEDLES}
        self._launch_needles = {self._needles.index(needle.encode()) for needle in LAUNCH_NEEDLES}
        self._digit_needles = self._report_needles | {
            index
            for index, patterns in enumerate(self._by_needle.values())
            if any(_READS_DIGITS.search(pattern.text) for pattern in patterns)
        }
        self._automaton = BytesAhoCorasick(self._needles, implementation=Implementation.DFA)

    def scan(self, name: str, blocks: Iterable[bytes]) -> Scan:
        """Scan blocks of UTF-8, such as those of `read_blocks`."""
        scan = Scan(name)
        shapes: dict[tuple[bytes, tuple[int, ...]], list[Sightings]] = {}
        carried = b""
        report_goes_on = False
        excerpts = Excerpts(scan.notes)
        errors = kinds = 0
        for original, whole in rejoined(blocks):
            # Where a line was too long for one block, a needle may lie across the cut.
            block = carried + whole
            carried = block[-_LINE_START:].rpartition(b"\n")[2]
            has_report = has_launch = False
            counted, first_line = 0, scan.lines + 1
            for start, raw, needles in self._lines_with_needles(block):
                scan.lines += block.count(b"\n", counted, start)
                counted = start
                if self._digit_needles.isdisjoint(needles):
                    shape = (raw.translate(_DIGITS_TO_ZERO), needles)
                else:
                    shape = (_MINUTES_AND_SECONDS.sub(b"::", raw), needles)
                if (targets := shapes.get(shape)) is None:
                    if len(shapes) >= _MOST_SHAPES:
                        shapes.clear()
                    targets = shapes[shape] = self._classify(raw, scan)
                    has_report = has_report or not self._report_needles.isdisjoint(needles)
                    has_launch = has_launch or not self._launch_needles.isdisjoint(needles)
                for sightings in targets:
                    sightings.add(scan.lines + 1, raw)
            scan.lines += _newlines(block[counted:])
            before, (errors, kinds) = (errors, kinds), self._error_counts(scan)
            interest = Interest.NEW if has_launch or kinds > before[1] else Interest(errors > before[0])
            excerpts.offer(first_line, block, interest)
            # The rows of a report are often of one width by design, so they are kept as they came.
            if (has_report or report_goes_on) and len(scan.report) < _MOST_REPORT_BYTES:
                scan.report += original
            report_goes_on = has_report
            scan.head = scan.head or whole[:_EDGE_BYTES]
            scan.tail = (scan.tail + whole[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        scan.lines += bool(carried)
        scan.tracebacks = excerpts.finish()
        return scan

    def _error_counts(self, scan: Scan) -> tuple[int, int]:
        """Count the lines with errors, and those of them that are among the first of their kind."""
        counts = [found.count for pattern, found in scan.seen.items() if pattern in self._errors]
        raised = [found.count for alarm, found in scan.alarms.items() if alarm is not Alarm.LOGGED]
        logged = Alarm.LOGGED in scan.alarms
        return sum(counts) + sum(raised), logged + len(counts) + sum(min(count, 4) for count in raised)

    def _lines_with_needles(self, block: bytes) -> Iterator[tuple[int, bytes, tuple[int, ...]]]:
        """Yield each line's offset, bytes and needles. A progress bar's carriage returns end lines too."""
        has_returns = b"\r" in block
        start = covered = 0
        raw = b""
        needles: list[int] = []
        for needle, at, after in self._automaton.find_matches_as_indexes(block, overlapping=True):
            if at >= covered:
                if needles:
                    yield start, raw, tuple(needles)
                    needles = []
                start = block.rfind(b"\n", 0, at) + 1
                end = block.find(b"\n", after)
                end = len(block) if end < 0 else end
                if has_returns:
                    start = block.rfind(b"\r", start, at) + 1 or start
                    end = end if (found := block.find(b"\r", after, end)) < 0 else found
                if end - start <= 2 * _REACH:
                    raw, covered = block[start:end], end
                else:
                    raw, covered = _window(block, start, at, end)
            if needle not in needles:
                needles.append(needle)
        if needles:
            yield start, raw, tuple(needles)

    def _classify(self, raw: bytes, scan: Scan) -> list[Sightings]:
        text = _readable(raw)
        if lines.is_request(text):
            return []
        # The cleaned line is searched again, since a colour or an escape may have hidden a needle.
        needles = {
            found[0] for found in self._automaton.find_matches_as_indexes(text.encode(), overlapping=True)
        }
        candidates = (pattern for needle in needles for pattern in self._by_needle[self._needles[needle]])
        matched = {pattern.text for pattern in candidates if pattern.search(text)}
        matched = matched & self._harmless or matched
        targets = [scan.seen.setdefault(pattern, Sightings()) for pattern in matched]
        if not matched & self._errors and not matched & self._harmless and (alarm := lines.alarm(text)):
            targets.append(scan.alarms.setdefault(alarm, Sightings()))
        return targets


def values_in(pattern: str, hit: Hit) -> Mapping[str, str]:
    found = parse_pattern(pattern).search(hit.text)
    return {name: value.rstrip(".") for name, value in found.groupdict().items() if value} if found else {}


def _newlines(data: bytes) -> int:
    # `replace` finds them with memchr, which is several times faster than the loop in `count`.
    return len(data) - len(data.replace(b"\n", b""))


def _window(block: bytes, start: int, at: int, end: int) -> tuple[bytes, int]:
    """Return the part of a long line around `at`, and the offset up to which needles are well inside it."""
    stop = min(end, at + _REACH)
    covered = stop if stop == end else at + _REACH // 2
    if at - start <= _REACH:
        return block[start:stop], covered
    return block[start : start + _LINE_START] + b" ... " + block[at - _REACH // 2 : stop], covered


def _readable(raw: bytes) -> str:
    # A line in Docker's JSON holds its colours as escapes, so it is cleaned again once unwrapped.
    text = clean(lines.unwrap(clean(raw.decode(errors="replace")).strip()))
    return text.replace("\\n", " ").replace("\\'", "'").replace("\n", " ").strip()
