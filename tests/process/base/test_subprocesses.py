import os
import threading

import psutil
import pytest

from ascend_cli.base.process import run


def test_output_status_and_environment():
    done = run(["/bin/sh", "-c", 'echo "$A"; echo bad >&2; exit 3'], 30, {"A": "given"})
    assert (done.returncode, done.stdout, done.stderr) == (3, "given\n", "bad\n")
    assert done.failure == "exited with status 3: bad"


def test_a_missing_program_is_a_result():
    assert run(["/no/such/program"], 30, {}).returncode == 127


@pytest.mark.parametrize(("then", "timeout"), [("exit 0", 60), ("wait", 2)], ids=["ends", "hangs"])
def test_what_the_child_started_ends_with_it(then, timeout):
    done = run(["/bin/sh", "-c", f"sleep 600 & echo $!; {then}"], timeout, os.environ)
    assert done.timed_out == (then == "wait")
    try:
        grandchild = psutil.Process(int(done.stdout))
        psutil.wait_procs([grandchild], timeout=0 if grandchild.status() == psutil.STATUS_ZOMBIE else 3)
        survived = grandchild.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        survived = False
    assert not survived


def test_a_line_can_start_the_deadline_again_or_end_the_wait():
    script = "echo more; sleep 1.5; echo enough; sleep 600"
    done = run(["/bin/sh", "-c", script], 1, os.environ, on_line={"more": 600, "enough": 0}.get)
    assert (done.timed_out, done.stdout) == (True, "more\nenough")


def test_an_event_ends_the_child():
    stop = threading.Event()
    done = run(["/bin/sh", "-c", "echo up; sleep 600"], 600, os.environ, None, lambda _: stop.set(), stop)
    assert done.timed_out


def test_a_signal_is_named():
    assert run(["/bin/sh", "-c", "kill -SEGV $$"], 30, {}).failure == "was ended by SIGSEGV"
