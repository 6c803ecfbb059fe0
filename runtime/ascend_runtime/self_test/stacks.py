"""Whether another process can read our Python stacks while the main thread is stuck, as the monitor does."""

import ctypes
import subprocess
import sys
import time
from collections.abc import Callable

from ascend_runtime.self_test.observation import DidNotHold, NoEvidence
from ascend_runtime.self_test.rig import Rig

# A process that does not answer a request is signalled after a second and a half.
_STUCK_SECONDS, _LEAST_STUCK_SECONDS = 4, 2.5
_READER = """
import pathlib, sys, time
from ascend_runtime.stacks import collect_stacks
print(flush=True)
sys.stdin.readline()
time.sleep(0.1)
print(*collect_stacks(pathlib.Path(sys.argv[1])).values())
"""


def while_waiting(rig: Rig) -> str:
    products = rig.products(_STUCK_SECONDS, 500)
    return _read_during(rig, lambda: products.launch()[0, 0].item())


def without_gil(rig: Rig) -> str:
    # CANN sets up its own signal handlers as the device is first used.
    rig.sample(4, 64).to(rig.device.type).neg_()
    rig.finish()
    return _read_during(rig, lambda: ctypes.PyDLL(None).sleep(_STUCK_SECONDS))


def _read_during(rig: Rig, wait: Callable[[], object]) -> str:
    argv = [sys.executable, "-c", _READER, str(rig.folder)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdin is not None
        assert reader.stdout is not None
        if not reader.stdout.readline():
            raise NoEvidence("The process that reads the stacks did not start.")
        print(file=reader.stdin, flush=True)
        stuck = _stuck_here(wait)
        stacks = reader.stdout.read()
    if f" in {_stuck_here.__name__}\n" in stacks:
        return "The stacks showed the function that was waiting."
    if stuck < _LEAST_STUCK_SECONDS:
        raise NoEvidence(f"The wait was over after {stuck:.1f} s, before the stacks were read.")
    raise DidNotHold("The stacks did not show the wait." if stacks.strip() else "No stacks were given.")


def _stuck_here(wait: Callable[[], object]) -> float:
    start = time.monotonic()
    wait()
    return time.monotonic() - start
