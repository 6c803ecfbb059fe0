"""The watchdog's rules, on a clock of our own."""

import pytest

from ascend_cli.monitor.outcome import Failure, Phase, Verdict
from ascend_cli.monitor.watchdog import ProgressSample, ServerState, Timeouts, Watchdog
from ascend_cli.serve import next_pause


class Clock:
    def __init__(self, timeouts=Timeouts(), sees_compiler=False):  # noqa: B008
        self.now, self.tokens, self.work = 100.0, 0, 0
        self.watchdog = Watchdog(timeouts, self.now, sees_compiler)
        self.poll(0)

    def poll(self, step=0.25, since=100.0, **signs):
        self.now += step
        return self.watchdog.poll(self.now, ProgressSample(since, self.tokens, self.work, **signs))

    def stream(self, count, gap=0.25, **signs):
        for _ in range(count):
            for _ in range(round(gap / 0.25) - 1):
                assert not self.poll(**signs).hung
            self.tokens += 1
            assert self.poll(**signs).activity is ServerState.GENERATING
        return self

    def until_hung(self, working=False, **signs):
        start = self.now
        while not self.poll(**signs).hung and self.now - start < 5000:
            self.work += working
        return pytest.approx(self.now - start, abs=0.5)


def test_a_quick_server_is_called_at_the_floor():
    assert Clock().stream(20).until_hung() == 10


def test_first_use_is_given_longer_only_where_a_compiler_cannot_be_seen():
    assert Clock().until_hung() == 60
    assert Clock().stream(20).until_hung(untried=True) == 30
    assert Clock(sees_compiler=True).until_hung(untried=True) == 10


def test_the_limit_follows_the_pace_and_forgets_it():
    assert Clock().stream(10, gap=25).until_hung() == 125
    assert Clock().stream(10).stream(1, gap=8).stream(10).until_hung() == 40
    assert Clock().stream(10).stream(1, gap=8).stream(4 * 700).until_hung() == 10


def test_a_cold_start_does_not_slow_the_verdict_for_long():
    assert Clock().stream(1, gap=50).stream(10).until_hung() == 10


def test_a_long_prompt_is_given_time_by_the_prefill_rate_seen():
    clock = Clock().stream(10)
    clock.watchdog.learn_prefill(10, 0.5)
    clock.watchdog.learn_prefill(1000, 9)
    clock.watchdog.learn_prefill(900, 1.8)
    assert clock.until_hung(prefill=8000) == 4 * 8000 * 0.002


def test_a_fixed_limit_is_fixed_and_scales():
    assert Clock(Timeouts(3)).until_hung(untried=True, prefill=9000) == 3
    assert Clock(Timeouts(3, scale=4)).stream(5, gap=10).until_hung() == 12


def test_work_without_a_token_counts_for_a_while_and_a_moving_queue_for_ever():
    assert Clock().stream(10).until_hung(working=True) == 600
    assert Clock().stream(10).until_hung(working=True, queued=True) == 5000
    assert Clock().stream(10).until_hung(queued=True) == 10


def test_time_with_nothing_in_flight_or_with_us_suspended_is_not_counted():
    clock = Clock().stream(10)
    assert all(clock.poll(since=None).activity is ServerState.IDLE for _ in range(400))
    assert not clock.poll(since=clock.now).hung
    assert not Clock().stream(10).poll(step=3600).hung


def test_compiling_is_excused_but_not_for_ever():
    clock, excuses = Clock(sees_compiler=True).stream(10), 0
    while clock.until_hung() == 10 and clock.watchdog.excuse_compiling(clock.now):
        excuses += 1
    assert 55 <= excuses <= 60


def test_a_stream_is_stuck_only_if_it_was_overtaken_and_nothing_is_queued():
    clock = Clock().stream(120)
    assert clock.watchdog.stuck(clock.now, last_received=101, started=True, overtaken=110)
    assert not clock.watchdog.stuck(clock.now, last_received=101, started=True, overtaken=100)
    assert not clock.watchdog.stuck(clock.now, last_received=101, started=False, overtaken=110)
    clock.stream(1, queued=True)
    assert not clock.watchdog.stuck(clock.now, last_received=101, started=True, overtaken=110)


def test_restarts_back_off_until_a_server_has_stayed_up():
    pauses = [0]
    for _ in range(9):
        pauses.append(next_pause(pauses[-1], Failure(Verdict.HANG, "", "", Phase.STARTUP, after=900)))
    assert pauses[1:] == [2, 4, 8, 16, 32, 64, 128, 256, 300]
    assert next_pause(300, Failure(Verdict.HANG, "", "", after=900)) == 2
