"""A burst of signals is one request to stop, and a later signal forces the end."""

import signal

import pytest

from ascend_cli.base import signals


def test_a_burst_counts_once_and_a_later_signal_forces(monkeypatch):
    now = 100.0
    monkeypatch.setattr(signals.time, "monotonic", lambda: now)
    with signals.termination_as_interrupt(), signals.stop_on_signals() as stop:
        for _ in range(100):
            signal.raise_signal(signal.SIGTERM)
            now += 0.02
        assert stop.is_set()
        now += 0.5
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
