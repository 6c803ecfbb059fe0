"""When a process writes its report. The test polls in place of the thread, on a clock of its own."""

from types import SimpleNamespace

import pytest

from ascend_runtime import reports, session
from ascend_runtime.plan import Plan, RecordLevel
from ascend_runtime.stacks import REPORT_REQUEST


@pytest.fixture
def polling(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setenv(reports.VARIABLE, str(tmp_path))
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: clock.now))
    for method in ("_keep_reporting", "_offer_stacks", "_begin_again", "_end"):
        monkeypatch.setattr(session.Session, method, lambda _: None)

    def begin(record=RecordLevel.OFF):
        running = session.Session(Plan(record=record))

        def poll(steps):
            clock.now += reports.INTERVAL
            running.steps = steps
            running._poll()
            return reports.read_reports(tmp_path)[0].steps

        return running, poll

    return begin


def test_a_busy_engine_reports_once_a_second_and_at_once_when_its_steps_stop(polling):
    _, poll = polling()
    assert [poll(steps) for steps in (1, 2, 3, 4, 5, 6, 6)] == [0, 0, 0, 4, 4, 4, 6]


def test_a_report_that_is_asked_for_does_not_wait(polling):
    running, poll = polling()
    running.path(REPORT_REQUEST).touch()
    assert (poll(1), running.path(REPORT_REQUEST).exists()) == (1, False)


def test_an_engine_that_records_reports_at_every_poll(polling):
    _, poll = polling(RecordLevel.HOST)
    assert [poll(steps) for steps in (1, 2, 3)] == [1, 2, 3]
