"""What the recorder adds to an operator, as a ratio to a bare Python pass-through of the same operator.

The two take turns in one process, and the least CPU time of each counts. On the CPU's dispatch key these
operators cost next to nothing, which is the hardest case for the ratio. Level `device` needs events, so it
runs on the virtual NPU, whose events are Python objects: that is our own cost, and not an NPU's.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
import warnings

from ascend_runtime import plan, plugin, reports, session
from testkit.virtual import virtual_env

TURNS, CALLS = 60, 500
OPERATORS = {"sin": 1, "add.Tensor": 2, "addmm": 3}  # with their numbers of tensors
CASES = (("cpu", None), ("cpu", "host"), ("npu", "host"), ("npu", "device"))


def measure(device: str) -> str:
    import torch

    from ascend_runtime.devices import Device
    from ascend_runtime.switchboard.board import Board

    key = Device(device).key
    originals = {name: torch.library.get_kernel(f"aten::{name}", key).call_boxed for name in OPERATORS}
    before = {name: torch._C._dispatch_dump(name) for name in torch._C._dispatch_get_all_op_names()}
    plugin.register()
    if running := session.current():
        Board(running, Device(device)).apply()
    cells = [str(sum(torch._C._dispatch_dump(name) != dump for name, dump in before.items()))]
    # Shapes change from call to call, as they do in a model.
    tensors = [torch.ones(size, size, device=device) for size in (2, 4, 6, 8)]

    def microseconds(name: str) -> float:
        operator = getattr(torch, name.partition(".")[0])
        calls = list(itertools.islice(itertools.cycle([x] * OPERATORS[name] for x in tensors), CALLS))
        start = time.thread_time()
        for args in calls:
            operator(*args)
        return (time.thread_time() - start) / CALLS * 1e6

    def passed_through(name: str) -> float:
        library, original = torch.library.Library("aten", "IMPL"), originals[name]

        def kernel(keys, *args, **kwargs):
            return original(keys, *args, **kwargs)

        library.impl(name, kernel, key, with_keyset=True, allow_override=True)
        try:
            return microseconds(name)
        finally:
            library._destroy()

    with torch.inference_mode():
        for name in OPERATORS:
            turns = [(microseconds(name), passed_through(name)) for _ in range(TURNS)]
            ours, peer = map(min, zip(*turns, strict=True))
            cells.append(f"{ours:.1f} / {peer:.1f} µs = {ours / peer:.2f}")
    return " | ".join(cells)


def main() -> None:
    print(f"| Device | `--record` | Kernels wrapped | {' | '.join(OPERATORS)} |\n|---|---|---|---|---|---|")
    for device, level in CASES:
        with tempfile.TemporaryDirectory() as folder:
            env = {**(virtual_env() if device == "npu" else os.environ), "OMP_NUM_THREADS": "1"}
            env[plan.VARIABLE] = plan.Plan(record=plan.RecordLevel(level)).to_json() if level else ""
            env[reports.VARIABLE] = folder
            command = [sys.executable, "-m", "bench.switchboard", device]
            cells = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
        print(
            f"| {'CPU key' if device == 'cpu' else 'virtual NPU'} | {level or 'no plan'} | {cells.strip()} |"
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Warning only once")
    print(measure(sys.argv[1])) if sys.argv[1:] else main()
