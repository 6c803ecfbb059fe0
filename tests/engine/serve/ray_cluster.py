"""Serves at TP 2 on a Ray cluster, and prints each rank's report as JSON. Arguments: PYTHON MODEL FALLBACK.

Ray listens on every interface, so this is run in a network namespace that has only loopback.
"""

import json
import subprocess
import sys
import tempfile
import time

from ascend_cli.base.process import Supervised
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.virtual_device import ray_start_flags
from ascend_runtime import plan, reports
from testkit.server import serving

RAY = {
    "RAY_ADDRESS": "127.0.0.1:6379",
    "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES": "1",
}


def main(python, model, fallback, private):
    flags = ("--tensor-parallel-size", "2", "--distributed-executor-backend", "ray")
    options = LaunchOptions(
        model, graph_mode="none", fallbacks=(fallback,), virtual="910b3", python=python, engine_args=flags
    )
    # As another node: it has the chips, was started with an earlier plan, and cannot see the run's folder.
    earlier = {plan.VARIABLE: plan.Plan().to_json(), reports.VARIABLE: f"{private}/earlier"}
    env = {**plan_launch(options).environment, **earlier}
    head = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', private]
    head += [python, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--node-ip-address=127.0.0.1"]
    head += ["--include-dashboard=false", *ray_start_flags(2), f"--object-store-memory={2**28}"]
    lines = []
    with Supervised(head, env | RAY, lines.append) as cluster:
        while not any("Ray runtime started" in line for line in lines):
            assert cluster.wait(0.5) is None, "\n".join(lines)
        tempfile.tempdir = private
        with serving(*options.to_arguments(), env=RAY) as server:
            server.greedy([5, 6, 7])
            time.sleep(2 * reports.LOGGED_INTERVAL)
            hits = {worker.rank: worker.hits for worker in server.workers()}
            log = (server.folder / "engine.log").read_text()
            print(json.dumps({"hits": hits, "stderr": server.stderr, "log": log}))


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:], folder)
