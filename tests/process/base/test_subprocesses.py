import os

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
