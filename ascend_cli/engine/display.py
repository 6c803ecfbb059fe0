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
from ascend_cli.engine.stages import Stage
from ascend_cli.launch.display import show_findings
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


@contextlib.contextmanager
def activity(title: str) -> Iterator[Callable[[str], None]]:
    """The same for stages that are only words."""
    with progress(title) as show:
        yield lambda doing: show(Stage(doing))


def prepare(launch: Launch) -> None:
    """Before the first start: says what will run, and builds a virtual engine that is not there yet."""
    if launch.virtual:
        output.note(
            f"Virtual {launch.soc}, with the official vllm-ascend {launch.release}. It runs on the CPU, "
            "and says nothing about a real NPU's speed or its kernels' own faults."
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


def announce(engine: Engine, as_json: bool) -> None:
    """The one line on stdout that says that it serves."""
    show_doubts(engine)
    launch, effective = engine.launch, engine.graph_mode()
    mode = effective.name if effective else None
    if as_json:
        ready = {
            "url": None if launch.headless else engine.url,
            "model": launch.served_model,
            "soc": launch.soc.name,
            "virtual": launch.virtual,
            "engine": launch.release.version,
            "graph_mode": {"requested": launch.requested_mode.name, "effective": mode},
            "fallbacks": launch.fallbacks,
            "folder": str(engine.folder),
        }
        output.print_json(ready)
        return
    where = "for another node" if launch.headless else f"at {engine.url}/v1"
    chip = f"a virtual {launch.soc}" if launch.virtual else launch.soc.name
    print(f"Serving {launch.served_model} {where} on {chip}, graph mode {mode or 'not known'}.", flush=True)


def show_unused(engine: Engine) -> None:
    """After it has served: the fallbacks that were asked for and never ran."""
    reports = engine.reports()
    if any(report.steps for report in reports):
        for message in engine.launch.resolution.unused(reports):
            output.warn(message)
