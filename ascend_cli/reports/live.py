"""Progress on stderr: a live display on a terminal, plain lines in a pipe."""

import contextlib
import math
import time
from collections.abc import Callable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ascend_cli import output
from ascend_cli.durations import format_duration
from ascend_cli.engine import display
from ascend_cli.engine.server import Engine
from ascend_cli.engine.stages import Stage
from ascend_cli.load.observer import Observer, Status
from ascend_cli.load.stall import Activity
from ascend_cli.reports.terminal import plain

_REDRAW, _LINE_EVERY = 0.45, 5.0
_BARS = " ▁▂▃▄▅▆▇█"
_STATES = {
    Activity.IDLE: ("idle", "dim"),
    Activity.GENERATING: ("generating", "green"),
    Activity.QUEUED: ("queued; the server is working", "cyan"),
    Activity.WORKING: ("working, no token yet", "cyan"),
    Activity.COMPILING: ("compiling", "cyan"),
    Activity.SILENT: ("silent", "yellow"),
    Activity.HUNG: ("silent", "bold red"),
}


class Display(Observer):
    """`with Display() as observer:`"""

    def __init__(
        self, on_ready: Callable[[Engine], None] = display.show_doubts, plain_lines: bool = False
    ) -> None:
        self._on_ready = on_ready
        self._fancy = output.err.is_terminal and not output.err.is_dumb_terminal and not plain_lines
        self._open = contextlib.ExitStack()
        self._show_stage: Callable[[object], None] | None = None
        self._live: Live | None = None
        self._shown, self._subject = 0.0, ""

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def starting(self, stage: Stage) -> None:
        if self._show_stage is None:
            self._clear()
            self._show_stage = self._open.enter_context(display.progress("Starting", plain=not self._fancy))
        self._show_stage(stage)

    def ready(self, engine: Engine) -> None:
        self._clear()
        self._on_ready(engine)

    def note(self, message: str) -> None:
        self._clear()
        output.err.print(plain(message), soft_wrap=True)

    def status(self, status: Status) -> None:
        activity = status.pulse.activity
        troubled = activity in (Activity.SILENT, Activity.COMPILING) and status.pulse.without_token > 2
        if not self._due(activity.value if troubled else "load"):
            return
        if self._fancy:
            self._live = self._live or self._open.enter_context(
                Live(console=output.err, auto_refresh=False, transient=True, redirect_stdout=False)
            )
            self._live.update(_panel(status), refresh=True)
        elif status.figures.duration:
            rate = [rate for _, rate in status.figures.chunk_rates()[-25:]]
            self.note(
                f"[{status.figures.duration:5.0f} s] {_counts(status)};"
                f" {sum(rate) / max(len(rate), 1):,.0f} chunks/s; {status.wave}; {_state(status).plain}"
            )

    def _clear(self) -> None:
        self._open.close()
        self._show_stage = self._live = None

    def _due(self, subject: str) -> bool:
        now = time.monotonic()
        if subject == self._subject and now - self._shown < (_REDRAW if self._fancy else _LINE_EVERY):
            return False
        self._shown, self._subject = now, subject
        return True


def _panel(status: Status) -> RenderableType:
    figures, workload = status.figures, status.workload
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=8)
    grid.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    grid.expand = True
    grid.add_row("Server", _state(status))
    grid.add_row("Wave", plain(f"{status.wave}, at {format_duration(figures.duration)}"))
    shares = [figures.duration / workload.duration] if workload.duration else []
    shares += (
        [(figures.completed + figures.failed + figures.refused) / workload.total] if workload.total else []
    )
    if shares:
        grid.add_row("Progress", ProgressBar(total=1, completed=max(shares), width=40))
    grid.add_row("Requests", Text(_counts(status), "red" if figures.failed else ""))
    if rates := [rate for _, rate in figures.chunk_rates()[-40:]]:
        spark = "".join(_BARS[math.ceil(rate / (max(rates) or 1) * 8)] for rate in rates)
        grid.add_row("Chunks/s", Text.assemble((f"{spark:<40}", "blue"), f" {rates[-1]:,.0f}"))
    for name in ("ttft", "itl"):
        if (spread := figures.latencies[name]).count:
            line = f"median {spread.percentile_ms(50):,.1f} ms, p99 {spread.percentile_ms(99):,.1f} ms"
            grid.add_row(name.upper(), Text(line))
    if status.in_flight:
        oldest = min(status.in_flight, key=lambda reply: reply.sent).request
        words = " ".join(oldest.text[:200].split())
        grid.add_row("Oldest", Text.assemble(" ".join(oldest.kinds), "  ", plain(words, "dim")))
    return Group(grid, Text("Ctrl-C stops, and keeps the result so far.", "dim"))


def _state(status: Status) -> Text:
    pulse = status.pulse
    words, style = _STATES[pulse.activity]
    if pulse.activity in (Activity.SILENT, Activity.HUNG):
        words += f" for {format_duration(pulse.silent)}; a hang at {format_duration(pulse.limit)}"
    return Text(words, style)


def _counts(status: Status) -> str:
    queue = f" ({status.metrics.waiting} queued)" if status.metrics and status.metrics.waiting else ""
    figures = status.figures
    return f"{figures.completed} completed, {figures.failed} failed, {len(status.in_flight)} in flight{queue}"
