"""One bisect from its start, or from its journal, to its result."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ascend_cli.engine.signals import termination_as_interrupt
from ascend_cli.errors import UsageError
from ascend_cli.folders import new_run_folder
from ascend_cli.hardware import memory
from ascend_cli.hardware.detect import detect
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.planner import plan_launch
from ascend_cli.search import settings
from ascend_cli.search.command import CommandSubject
from ascend_cli.search.engine import EngineSubject
from ascend_cli.search.job import Job
from ascend_cli.search.journal import Journal, new_journal, reopened_journal
from ascend_cli.search.logic.strategy import first_failure, search, with_hindsight
from ascend_cli.search.logic.trials import Answer, Ask, Seen, Trial, Verdict
from ascend_cli.search.progress import Progress
from ascend_cli.search.report import write_files
from ascend_cli.search.result import Result, trial_folder
from ascend_cli.search.subject import Subject
from ascend_cli.secrets import HIDDEN, redact


def start(job: Job, out: Path | None, progress: Progress) -> Result:
    variables = {name: os.environ.get(name) for name in (*settings.SHELL_VARIABLES, VISIBLE_DEVICES)}
    job = replace(job, cwd=str(Path.cwd()), variables=variables)
    planned = _plan(job, progress)
    if isinstance(planned, Launch):
        job = replace(job, idle_memory=planned.idle_memory)
    elif not planned.virtual:
        job = replace(job, idle_memory=memory.memory_in_use(detect().chips))
    folder = new_run_folder("bisect", out)
    subject = _subject(job, planned, folder, progress)
    with new_journal(folder, job) as journal:
        return _go(job, subject, journal, folder, progress)


def resume(
    folder: Path, progress: Progress, budget: int | None, attempts: int | None, command: str | None
) -> Result:
    """In the working folder, and with the variables, that the run began with."""
    folder = folder.absolute()
    with reopened_journal(folder) as journal:
        job, goal = journal.job, journal.job.goal
        goal = replace(goal, budget=budget or goal.budget, attempts=attempts or goal.attempts)
        job = replace(job, goal=goal, command=_whole_command(job.command, command))
        try:
            os.chdir(job.cwd)
        except OSError as error:
            raise UsageError(
                f"The run began in {job.cwd}: {error.strerror}.", "Make that folder again."
            ) from None
        for name, value in job.variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        return _go(job, _subject(job, _plan(job, progress), folder, progress), journal, folder, progress)


def _whole_command(stored: str | None, typed: str | None) -> str | None:
    if typed is not None and redact(typed) != stored:
        raise UsageError("--command is not the one that this run began with.", "Leave it out.")
    if typed is None and HIDDEN in (stored or ""):
        raise UsageError("The command holds a key, which was not stored.", "Give the same --command again.")
    return typed or stored


def _plan(job: Job, progress: Progress) -> Launch | CommandSubject:
    if job.command is not None:
        return CommandSubject(job)
    launch = plan_launch(job.options, record="device")
    if launch.spans_nodes:
        raise UsageError(
            "Each trial starts the engine anew, which bisect cannot do on the other nodes.",
            "Use a Ray recipe, whose workers outlive a trial, or reproduce the failure on one node.",
        )
    progress.prepare(launch)
    return launch


def _subject(job: Job, planned: Launch | CommandSubject, folder: Path, progress: Progress) -> Subject:
    if isinstance(planned, CommandSubject):
        return planned
    gate = None
    if asked := job.accuracy:
        from ascend_cli.accuracy.gate import accuracy_gate

        with progress.preparing_reference() as say:
            gate = accuracy_gate(
                asked.reference,
                job.options,
                folder / "accuracy",
                asked.checks,
                job.workload.seed,
                asked.prompts,
                say,
                job.tolerance,
                asked.reference_model,
            )
    return EngineSubject(job, planned, gate)


def _go(job: Job, subject: Subject, journal: Journal, folder: Path, progress: Progress) -> Result:
    def run(ask: Ask, history: Sequence[Trial]) -> Seen:
        own = trial_folder(folder, len(history) + 1)
        # What is there is of a trial that was cut off.
        shutil.rmtree(own, ignore_errors=True)
        own.mkdir(parents=True)
        with progress.running(len(history) + 1, ask) as show:
            memory.wait_until_free(job.idle_memory, detect, show)
            began = time.monotonic()
            seen = subject.run(ask, history, own, show)
        seen = replace(seen, summary=redact(seen.summary), seconds=time.monotonic() - began)
        journal.add(Trial(ask, seen))
        progress.finished(journal.trials)
        return seen

    progress.begin(job, folder, journal.trials)
    try:
        with termination_as_interrupt():
            answer, trials = search(job.goal, run, journal.trials)
        result = Result(job, answer, trials, folder, subject.virtual)
    except KeyboardInterrupt:
        trials = with_hindsight(journal.trials)
        first = first_failure(trials)
        answer = Answer(
            Verdict.INCONCLUSIVE, reason="Interrupted.", signature=first.seen.failure if first else None
        )
        result = Result(job, answer, trials, folder, subject.virtual, interrupted=True)
    if answer.cure:
        result = replace(result, remedy=subject.remedy(answer.cure, folder))
    write_files(result)
    return result
