import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import Exit, UsageError
from ascend_cli.base.folders import new_run_folder
from ascend_cli.base.options import Option, flag
from ascend_cli.client.options import StallTimeout
from ascend_cli.commands.options import Json, Out
from ascend_cli.heal.options import HealOptions
from ascend_cli.launch.options import KeepRequests, LaunchOptions

if TYPE_CHECKING:
    from ascend_cli.launch.launch import Launch
    from ascend_cli.serve import Service

_DEFAULT_PORT = 8000
_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class _Outlets:
    """Where the service's state and events go."""

    metrics_host: str
    metrics_port: int | None
    command: str | None


def serve(
    options: LaunchOptions,
    healing: HealOptions,
    host: Annotated[
        str | None, Option("--host", "ADDRESS", f"The address to listen on. Default: {_LOOPBACK}.")
    ] = None,
    port: Annotated[
        int | None,
        Option("--port", "PORT", f"The port to listen on; 0 takes a free one. Default: {_DEFAULT_PORT}."),
    ] = None,
    api_key: Annotated[
        str | None, Option("--api-key", "KEY", "The key that clients must send. Default: $VLLM_API_KEY.")
    ] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Check the launch and print its command. Start nothing.")
    ] = False,
    restart: Annotated[
        bool, flag("--restart", "After a hang or crash, save the evidence and start again.")
    ] = False,
    metrics_port: Annotated[
        int | None,
        Option(
            "--metrics-port", "PORT", "Answer /metrics, /livez and /readyz on this port.", least=0, most=65535
        ),
    ] = None,
    metrics_host: Annotated[
        str | None, Option("--metrics-host", "ADDRESS", f"The address for that port. Default: {_LOOPBACK}.")
    ] = None,
    on_failure: Annotated[
        str | None,
        Option("--on-failure", "CMD", "A shell command that gets each failure or heal as JSON on its input."),
    ] = None,
    keep_requests: KeepRequests = None,
    stall_timeout: StallTimeout = None,
    verbose: Annotated[bool, flag("--verbose", "Show the engine's log as it is written.")] = False,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Check a launch of vLLM for this chip, start it, and watch over it."""
    from ascend_cli.launch.display import show_dry_run
    from ascend_cli.launch.planner import plan_launch

    if metrics_host and metrics_port is None:
        raise UsageError("--metrics-host has no effect without --metrics-port.", "Add --metrics-port 9400.")
    healing.check()
    if healing.heal and options.record is None:
        # The recorder names the operator at fault, which spares the service the starts of a search.
        options = replace(options, record="device")
    outlets = _Outlets(metrics_host or _LOOPBACK, metrics_port, on_failure)
    options = options.with_api_key(api_key).keeping(keep_requests)
    if options.from_run:
        from ascend_cli.launch.stored import served_address

        their_host, their_port = served_address(options)
        host, port = host or their_host, their_port if port is None else port
    launch = plan_launch(options, host=host, port=port, default_port=_DEFAULT_PORT, dry_run=dry_run)
    healed = None
    if healing.heal:
        from ascend_cli.heal.supervisor import HealingService

        healed = HealingService(launch, healing, dry_run)
    if dry_run:
        show_dry_run(healed.launch() if healed else launch, as_json)
        return
    folder = new_run_folder("serve", out)
    from ascend_cli.serve import Service

    service = healed or Service(launch, restart)
    if not _serve(launch, folder, service, outlets, stall_timeout, verbose, as_json):
        raise typer.Exit(Exit.PROBLEM)


def _serve(
    launch: "Launch",
    folder: Path,
    service: "Service",
    outlets: _Outlets,
    stall: float | None,
    verbose: bool,
    as_json: bool,
) -> bool:
    """Serves, and returns whether a signal ended that, and not a failure."""
    from ascend_cli.heal.learnt import runs_needed
    from ascend_cli.launch.display import prepare
    from ascend_cli.monitor import display, report
    from ascend_cli.monitor.display import Display
    from ascend_cli.monitor.engine import Engine
    from ascend_cli.monitor.outcome import Outcome
    from ascend_cli.monitor.past_runs import make_room_for_serve
    from ascend_cli.report.terminal import print_document
    from ascend_cli.service.events import running_for_events
    from ascend_cli.service.exporter import exporting
    from ascend_cli.service.status import ServiceStatus

    served: list[Engine] = []

    def on_ready(engine: Engine) -> None:
        served[:] = [engine]
        display.announce(engine, as_json)

    def on_failure(outcome: Outcome) -> None:
        print_document(output.err, report.for_terminal(outcome, "serve"))
        output.note(f"The engine's whole log: {(outcome.folder or folder) / 'engine.log'}")

    prepare(launch)
    output.note(f"This run's files: {folder}")
    if removed := make_room_for_serve(runs_needed()):
        output.note(f"Removed {output.counted(len(removed), 'old run')} of serve, to keep within their size.")
    with contextlib.ExitStack() as stack:
        status = ServiceStatus(launch, folder, stack.enter_context(Display(on_ready, plain_lines=verbose)))
        if outlets.metrics_port is not None:
            url = stack.enter_context(exporting(status, outlets.metrics_host, outlets.metrics_port))
            output.note(f"Metrics: {url}/metrics")
        if outlets.command:
            status.send = stack.enter_context(running_for_events(outlets.command))
        failed = service.serve(folder, status, on_failure, stall, output.note if verbose else None)
    if failed is None:
        for engine in served:
            display.show_unused(engine)
        output.note("Stopped.")
    elif as_json and not served:
        # Scripts wait for one line of JSON. A server that got ready has printed its line already.
        output.print_json(report.as_json(failed, "serve"))
    return failed is None
