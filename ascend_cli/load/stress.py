"""`ascend stress`: one trial, and its reports."""

from dataclasses import replace
from pathlib import Path

from ascend_cli.engine.signals import termination_as_interrupt
from ascend_cli.launch.launch import Launch
from ascend_cli.load.observer import Observer
from ascend_cli.load.outcome import Interrupted, Outcome
from ascend_cli.load.server import Server
from ascend_cli.load.stall import Patience
from ascend_cli.load.trial import run_load, run_trial
from ascend_cli.load.workload import Workload
from ascend_cli.reports.trial_report import write_reports


def stress(
    subject: Launch | Server, workload: Workload, folder: Path, patience: Patience, observer: Observer
) -> Outcome:
    """An interrupt gives the result so far."""
    try:
        with termination_as_interrupt():
            if isinstance(subject, Server):
                outcome = run_load(subject, workload, folder, patience, observer)
            else:
                outcome = run_trial(subject, workload, folder, patience, observer)
    except Interrupted as interrupt:
        outcome = interrupt.outcome
    except KeyboardInterrupt:
        outcome = Outcome(interrupted=True)
    outcome = replace(outcome, folder=folder)
    write_reports(outcome, folder, "stress")
    return outcome
