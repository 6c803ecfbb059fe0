"""`ascend stress`: one trial, and its reports."""

from dataclasses import replace
from pathlib import Path

from ascend_cli.base.signals import termination_as_interrupt
from ascend_cli.client.http import Server
from ascend_cli.client.workload import Workload
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load, prepare_process
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Interrupted, Outcome
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.watchdog import Timeouts


def stress(
    subject: Launch | Server, workload: Workload, folder: Path, timeouts: Timeouts, observer: Observer
) -> Outcome:
    """An interrupt gives the result so far."""
    handle = Attached(subject, folder) if isinstance(subject, Server) else Engine(subject, folder)
    prepare_process()
    try:
        with termination_as_interrupt():
            outcome = run_once(handle, Load(workload), timeouts, observer)
    except Interrupted as interrupt:
        outcome = interrupt.outcome
    except KeyboardInterrupt:
        outcome = Outcome(interrupted=True)
    outcome = replace(outcome, folder=folder)
    write_reports(outcome, folder, "stress")
    return outcome
