"""What a bisect shows on stderr while it runs."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascend_cli import output
from ascend_cli.accuracy.examination import Say
from ascend_cli.durations import format_duration
from ascend_cli.engine import display
from ascend_cli.launch.launch import Launch
from ascend_cli.reports.terminal import plain
from ascend_cli.search.job import Job
from ascend_cli.search.logic.strategy import first_failure, with_hindsight
from ascend_cli.search.logic.trials import Ask, Kind, Trial
from ascend_cli.search.subject import Show
from ascend_cli.search.wording import outcome, switched, times

# With a right suspect: the failure, the cure twice, and the control. Without the means to lengthen a trial,
# more of each.
_FEWEST, _FEWEST_UNLENGTHENED = 4, 7


class Progress:
    def __init__(self) -> None:
        self._estimated = False
        self._resumed: Sequence[Trial] = ()

    def prepare(self, launch: Launch) -> None:
        display.prepare(launch)

    def preparing_reference(self) -> contextlib.AbstractContextManager[Say]:
        return display.activity("Before the first trial")

    def begin(self, job: Job, folder: Path, trials: Sequence[Trial]) -> None:
        output.note(f"This run's files: {folder}")
        if trials:
            output.note(f"Going on after {times(len(trials), 'finished trial')}.")
            self._resumed = tuple(trials)
        else:
            fewest = _FEWEST_UNLENGTHENED if job.command else _FEWEST
            output.note(f"Expect {fewest} to 12 starts, at most {job.goal.budget}. The first tells the time.")

    @contextlib.contextmanager
    def running(self, number: int, ask: Ask) -> Iterator[Show]:
        self._estimate(self._resumed)
        title = f"Trial {number} ({ask.purpose.value}), switching {switched(ask)}"
        if not output.err.is_terminal:
            output.note(title)
            yield lambda _: None
            return
        with display.progress(title) as show:
            yield show

    def finished(self, trials: Sequence[Trial]) -> None:
        ask, seen = trials[-1].ask, trials[-1].seen
        lead = f"Trial {len(trials)}, switching {switched(ask)}:" if output.err.is_terminal else " "
        said = (
            f" {seen.summary}" if seen.summary and (len(trials) == 1 or seen.void or not seen.started) else ""
        )
        line = f"{lead} {outcome(seen)} ({format_duration(seen.seconds)}).{said}"
        output.err.print(plain(line), soft_wrap=True)
        self._estimate(trials)

    def _estimate(self, trials: Sequence[Trial]) -> None:
        first = first_failure(with_hindsight(trials))
        if first is None or self._estimated:
            return
        self._estimated = True
        count = sum(switch.kind is not Kind.SYNC for trial in trials for switch in trial.seen.offers)
        fewest = _FEWEST if first.seen.round else _FEWEST_UNLENGTHENED
        most = fewest + math.ceil(math.log2(count or 1)) + 1
        each = sum(trial.seen.seconds for trial in trials) / len(trials)
        low, high = (format_duration(each * max(starts - len(trials), 1)) for starts in (fewest, most))
        output.note(
            f"Reproduced, with {times(count, 'thing')} to switch. About {low} to {high} to go for one steady"
            " fault; longer for several, or a flaky one."
        )
