from typing import TYPE_CHECKING

import typer

from ascend_cli.base import output
from ascend_cli.commands.launch_options import with_launch_options
from ascend_cli.commands.options import (
    ApiKeyOption,
    OutOption,
    StallTimeoutOption,
    UrlOption,
    launch_or_server,
    with_load_options,
)

if TYPE_CHECKING:
    from ascend_cli.client.workload import LoadOptions
    from ascend_cli.launch.options import LaunchOptions


@with_launch_options
@with_load_options
def stress(
    *,
    options: "LaunchOptions",
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    load: "LoadOptions",
    stall_timeout: StallTimeoutOption = None,
    out: OutOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Provoke hangs and crashes with a varied load, call them in seconds, and keep the evidence."""
    from ascend_cli import stress as logic
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.monitor import report
    from ascend_cli.monitor.display import Display
    from ascend_cli.monitor.report import for_terminal
    from ascend_cli.monitor.watchdog import Timeouts
    from ascend_cli.report.terminal import print_document

    workload = load.workload()
    subject = launch_or_server(options, url, api_key, record="device")
    folder = new_run_folder("stress", out)
    output.note(f"This run's files: {folder}")
    with Display() as display:
        outcome = logic.stress(subject, workload, folder, Timeouts(stall_timeout), display)
    if as_json:
        output.print_json(report.as_json(outcome))
    else:
        print_document(output.out, for_terminal(outcome, "stress"))
    raise typer.Exit(outcome.status)
