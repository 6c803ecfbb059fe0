"""A failure that has been seen is reported, whatever happens while its evidence is saved."""

import errno
import os
import signal

import pytest

from ascend_cli.base.output import no_progress
from ascend_cli.hardware.host import Host
from ascend_cli.monitor import evidence
from ascend_cli.monitor.child import Command, Program, RunToEnd
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Interrupted, Verdict
from ascend_runtime.plan import Plan


def crash(folder):
    program = Program(["sh", "-c", "exit 7"], dict(os.environ), Host.current(), Plan(), None, True)
    command = Command(program, folder)
    return run_once(command, RunToEnd(command, None, no_progress))


def test_evidence_that_does_not_fit_on_the_disk_is_named_as_missing(tmp_path, monkeypatch):
    def collect(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(evidence, "collect", collect)
    outcome = crash(tmp_path)
    assert outcome.verdict is Verdict.CRASH
    assert "No space left" in outcome.evidence.missing[0]


@pytest.mark.parametrize("step", ["collect", "stop"])
def test_a_forced_end_keeps_the_verdict(tmp_path, monkeypatch, step):
    usual = getattr(Command, step)

    def interrupted(*arguments, **keywords):
        usual(*arguments, **keywords)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Command, step, interrupted)
    with pytest.raises(Interrupted) as raised:
        crash(tmp_path)
    assert raised.value.outcome.verdict is Verdict.CRASH
