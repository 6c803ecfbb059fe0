"""`ascend stress`: one trial, and its reports."""

from dataclasses import replace
from pathlib import Path

from ascend_cli.base.errors import UsageError
from ascend_cli.base.signals import termination_as_interrupt
from ascend_cli.client.http import Server
from ascend_cli.client.workload import Workload
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.factory import engine_for
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load, prepare_process
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Interrupted, Outcome, Verdict
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.run_folder import RunRecord
from ascend_cli.monitor.watchdog import Timeouts


def launch_or_server(options: LaunchOptions, url: str | None, api_key: str | None) -> Launch | Server:
    """Returns the server at `--url`, or else a launch that has been checked.

    With `--url`, MODEL is the name that requests carry.
    """
    if url is not None:
        if options != LaunchOptions(model=options.model, from_run=options.from_run):
            raise UsageError(
                "--url names a running server, which takes no launch options.",
                "Leave them out, or leave out --url to have ascend start the server.",
            )
        return Server.at(url, api_key, options.model)
    options.require_launch("For a running server, give --url.")
    return plan_launch(options.with_api_key(api_key), record="device")


def run_stress(
    subject: Launch | Server,
    workload: Workload,
    folder: Path,
    timeouts: Timeouts,
    observer: Observer,
    earlier: RunRecord | None = None,
) -> Outcome:
    """Runs the load and writes the reports. After an interrupt, it returns the result so far."""
    handle = Attached(subject, folder) if isinstance(subject, Server) else engine_for(subject, folder)
    prepare_process()
    try:
        with termination_as_interrupt():
            outcome = run_once(handle, Load(workload), timeouts, observer)
    except Interrupted as interrupt:
        outcome = interrupt.outcome
    except KeyboardInterrupt:
        outcome = Outcome(interrupted=True)
    outcome = replace(outcome, folder=folder)
    if earlier and earlier.advice and outcome.verdict is Verdict.PASS:
        outcome = replace(
            outcome,
            notes=(
                *outcome.notes,
                f"If this is the launch that failed, the replay has missed the cause. {earlier.advice}",
            ),
        )
    write_reports(outcome, folder, "stress")
    return outcome
