"""What the recorder adds to an operator, as a ratio to a bare Python pass-through of the same operator.

Each variant runs in a process of its own, since a dispatcher override cannot be taken back. On the CPU's
dispatch key the operators cost next to nothing, which is the hardest case for the ratio. Level `device`
needs events, so it runs on the virtual NPU, whose events are Python objects: not an NPU's cost.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

ROUNDS, CALLS, REPEATS = 3, 2000, 15
OPERATORS = ("aten::sin", "aten::add.Tensor", "aten::addmm")


def measure(variant: str, device: str) -> None:
    import torch

    from ascend_runtime import plugin, session
    from ascend_runtime.devices import Device
    from ascend_runtime.switchboard.board import Board

    def overridden() -> int:
        names = torch._C._dispatch_get_all_op_names()
        return sum("registered at /dev/null" in torch._C._dispatch_dump(name) for name in names)

    library = torch.library.Library("aten", "IMPL")
    before = overridden()
    if variant == "pass-through":
        for name in OPERATORS:
            call = torch.library.get_kernel(name, Device(device).key).call_boxed

            def kernel(keys, *args, _call=call, **kwargs):
                return _call(keys, *args, **kwargs)

            library.impl(name[6:], kernel, Device(device).key, with_keyset=True, allow_override=True)
    elif running := session.current():
        Board(running, Device(device)).apply()
    else:
        plugin.register()
    x = torch.ones(8, 8, device=device)
    calls = (lambda: torch.sin(x), lambda: torch.add(x, x), lambda: torch.addmm(x, x, x))
    times = []
    with torch.inference_mode():
        for call in calls:
            best = float("inf")
            for _ in range(REPEATS):
                start = time.process_time()
                for _ in range(CALLS):
                    call()
                best = min(best, (time.process_time() - start) / CALLS * 1e6)
            times.append(best)
    print(json.dumps({"wrapped": overridden() - before, "times": times}))


def run(variant: str, device: str) -> dict:
    from ascend_runtime import plan, reports
    from tests.support.virtual import virtual_env

    env = {**(virtual_env() if device == "npu" else os.environ), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        if variant.startswith("record"):
            level = plan.RecordLevel(variant.split()[1])
            env |= {plan.VARIABLE: plan.Plan(record=level).to_json(), reports.VARIABLE: folder}
        command = [sys.executable, "-m", "bench.switchboard", variant, device]
        return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


def main() -> None:
    print(
        f"| Device | Variant | Kernels wrapped | {' | '.join(OPERATORS)} |\n|{'---|' * (3 + len(OPERATORS))}"
    )
    for device, levels in (("cpu", ["record host"]), ("npu", ["record host", "record device"])):
        variants = ["no plan", "pass-through", *levels]
        rounds = [{variant: run(variant, device) for variant in variants} for _ in range(ROUNDS)]
        best = {
            v: [min(times) for times in zip(*(r[v]["times"] for r in rounds), strict=True)] for v in variants
        }
        for variant in variants:
            pairs = zip(best[variant], best["pass-through"], strict=True)
            cells = " | ".join(f"{ours:.1f} µs ({ours / peer:.2f} ×)" for ours, peer in pairs)
            name = "CPU key" if device == "cpu" else "virtual NPU"
            print(
                f"| {name} | {variant} | {rounds[0][variant]['wrapped'] if device == 'cpu' else ''} | {cells} |"
            )


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
