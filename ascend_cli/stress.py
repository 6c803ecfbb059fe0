"""`ascend stress`: one trial, and its reports."""

from dataclasses import replace
from pathlib import Path

from ascend_cli.base.signals import termination_as_interrupt
from ascend_cli.client.http import Server
from ascend_cli.client.workload import Workload
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.monitor import run_load, run_trial
from ascend_cli.monitor.outcome import Interrupted, Outcome
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.watchdog import Timeouts


def stress(
    subject: Launch | Server, workload: Workload, folder: Path, timeouts: Timeouts, observer: Observer
) -> Outcome:
    """An interrupt gives the result so far."""
    try:
        with termination_as_interrupt():
            if isinstance(subject, Server):
                outcome = run_load(subject, workload, folder, timeouts, observer)
            else:
                outcome = run_trial(subject, workload, folder, timeouts, observer)
    except Interrupted as interrupt:
        outcome = interrupt.outcome
    except KeyboardInterrupt:
        outcome = Outcome(interrupted=True)
    outcome = replace(outcome, folder=folder)
    write_reports(outcome, folder, "stress")
    return outcome
