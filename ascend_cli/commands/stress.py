import typer

from ascend_cli.base import output
from ascend_cli.client.options import ApiKey, LoadOptions, StallTimeout, Url
from ascend_cli.commands.options import Json, Out
from ascend_cli.launch.options import LaunchOptions


def stress(
    *,
    options: LaunchOptions,
    url: Url = None,
    api_key: ApiKey = None,
    load: LoadOptions,
    stall_timeout: StallTimeout = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Provoke hangs and crashes with a varied load, call them in seconds, and keep the evidence."""
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.client.workload import read_workload
    from ascend_cli.launch.display import prepare
    from ascend_cli.launch.launch import Launch
    from ascend_cli.monitor import report
    from ascend_cli.monitor.display import Display
    from ascend_cli.monitor.run_folder import read_run
    from ascend_cli.monitor.watchdog import Timeouts
    from ascend_cli.report.terminal import print_document
    from ascend_cli.stress import launch_or_server, run_stress

    earlier = read_run(options.from_run) if options.from_run is not None else None
    workload = read_workload(load, earlier.workload if earlier else None)
    subject = launch_or_server(options, url, api_key)
    folder = new_run_folder("stress", out)
    if isinstance(subject, Launch):
        prepare(subject)
    output.note(f"This run's files: {folder}")
    with Display() as display:
        outcome = run_stress(subject, workload, folder, Timeouts(stall_timeout), display, earlier)
    if as_json:
        output.print_json(report.as_json(outcome))
    else:
        print_document(output.out, report.for_terminal(outcome, "stress"))
    raise typer.Exit(outcome.status)
