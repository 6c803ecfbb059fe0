from typing import TYPE_CHECKING

import typer

from ascend_cli import output
from ascend_cli.commands.launch_options import with_launch_options
from ascend_cli.commands.load_options import with_load_options
from ascend_cli.commands.option_groups import OutOption
from ascend_cli.commands.server_options import ApiKeyOption, StallTimeoutOption, UrlOption, launch_or_server

if TYPE_CHECKING:
    from ascend_cli.launch.options import LaunchOptions
    from ascend_cli.load.choices import LoadChoices


@with_launch_options
@with_load_options
def stress(
    *,
    options: "LaunchOptions",
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    load: "LoadChoices",
    stall_timeout: StallTimeoutOption = None,
    out: OutOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Provoke hangs and crashes with a varied load, call them in seconds, and keep the evidence."""
    from ascend_cli.folders import new_run_folder
    from ascend_cli.load import stress as logic
    from ascend_cli.load.stall import Patience
    from ascend_cli.reports import trial_report
    from ascend_cli.reports.live import Display
    from ascend_cli.reports.terminal import print_document

    workload = load.workload()
    subject = launch_or_server(options, url, api_key, record="device")
    folder = new_run_folder("stress", out)
    output.note(f"This run's files: {folder}")
    with Display() as display:
        outcome = logic.stress(subject, workload, folder, Patience(stall_timeout), display)
    if as_json:
        output.print_json(trial_report.as_json(outcome))
    else:
        print_document(output.out, trial_report.for_terminal(outcome, "stress"))
    raise typer.Exit(outcome.status)
