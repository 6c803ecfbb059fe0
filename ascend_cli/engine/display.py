"""What a command shows on stderr around an engine's start."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ascend_cli import output
from ascend_cli.engine import builder
from ascend_cli.engine.server import Engine
from ascend_cli.launch.launch import Launch

# In a pipe, a line for each new stage, and otherwise one this often.
_PLAIN_INTERVAL = 15.0


@contextlib.contextmanager
def progress(title: str, plain: bool = False) -> Iterator[Callable[[object], None]]:
    """Gives a function to call, as often as one likes, with the present stage."""
    started = time.monotonic()
    shown_at, shown = 0.0, None

    def line(stage: object) -> str:
        return f"{title}: {stage} ({time.monotonic() - started:.0f} s)"

    def print_line(stage: object) -> None:
        nonlocal shown_at, shown
        name = getattr(stage, "name", "")
        if name != shown or time.monotonic() - shown_at > _PLAIN_INTERVAL:
            shown_at, shown = time.monotonic(), name
            output.note(line(stage))

    if plain or not output.err.is_terminal:
        yield print_line
        return
    spinner = Spinner("dots", Text(title))
    with Live(spinner, console=output.err, transient=True, refresh_per_second=4, redirect_stdout=False):
        yield lambda stage: spinner.update(text=Text(line(stage), no_wrap=True, overflow="ellipsis"))


def show_findings(launch: Launch) -> None:
    for note in launch.notes:
        output.note(note)
    for problem in launch.warnings:
        output.warn(problem.message, problem.fix)


def prepare(launch: Launch) -> None:
    """Call once, before the first start: says what will run, and builds a virtual engine that is not there yet."""
    if launch.virtual:
        output.note(
            f"Virtual {launch.soc}, with the official vllm-ascend {launch.release}. It runs on the CPU, and says "
            "nothing about a real NPU's speed or its kernels' own faults."
        )
    show_findings(launch)
    engine = launch.target.virtual_engine
    if engine and not engine.is_built:
        output.note(f"The engine's environment is built once, in {engine.folder} (up to 8 GB).")
        with progress("Building") as show:
            builder.build(engine, show)


def show_doubts(engine: Engine) -> None:
    """Once it is ready: where what the workers report is not what was planned."""
    told, effective = engine.launch.graph_mode, engine.graph_mode()
    if effective is None and not engine.launch.is_ray_worker:
        output.warn("No worker reported its graph mode, so the mode in effect is not known.")
    elif effective not in (None, told):
        output.warn(f"The graph mode in effect is {effective.name}, not the {told.name} that was requested.")
    for problem in engine.plan_problems():
        output.warn(problem, "On every node, ascend-npu-cli must be installed in the engine's environment.")
    for note in dict.fromkeys(note for report in engine.reports() for note in report.notes):
        output.warn(note)
