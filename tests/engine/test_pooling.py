"""An embedding server on the virtual NPU, under each command that watches, loads, checks or cures one."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from testkit.bisect_runs import bisect
from testkit.cli import ascend
from testkit.server import serving

pytestmark = pytest.mark.engine

EAGER = ("--virtual", "310p3", "--graph-mode", "none")
EMBEDDING = ("--", "--runner", "pooling", "--convert", "embed")
OPERATOR = "npu::npu_swiglu"
# The tiny model has two layers, so its first 20 steps pass, those of start-up included.
HANGS = ("--fault", f"hang={OPERATOR},after=40")


def failed(done):
    return {check["name"] for check in done.json["checks"] if not check["passed"]}


def test_a_healthy_server_passes_and_every_command_calls_its_hang(tiny_model, tmp_path):
    # With two prompts, the checks take 11 steps at most.
    prompts = tmp_path / "prompts.txt"
    prompts.write_text("The river ran past\n今天的天气\n")
    # serve waits longer than stress and probe together, so that they still find the server.
    watched = ("--record", "device", "--stall-timeout", 30)
    with serving(tiny_model, *EAGER, *HANGS, *watched, *EMBEDDING) as server:
        url = ("--json", "--url", server.url)
        checked = ascend("accuracy", *url, "--prompts", prompts, "--check", "batched")
        assert (checked.status, checked.json["route"]) == (0, "embedding"), checked.stdout
        assert ascend("probe", *url).status == 0

        stressed = ascend("stress", *url, "--stall-timeout", 3)
        assert (stressed.status, stressed.json["verdict"]) == (1, "hang")
        probed = ascend("probe", *url, "--timeout", 2)
        assert (probed.status, probed.json["state"]) == (1, "hung")

        # With no client in sight, serve would send its canary only after three stall limits.
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)):
            assert server.process.wait(180) == 1
        result = json.loads((server.folder / "result.json").read_text())
        assert (result["verdict"], result["suspects"][0]) == ("hang", OPERATOR)
        assert "rank 0" in (server.folder / "evidence/stacks.txt").read_text()


@pytest.mark.slow
def test_stress_launches_it_and_names_the_operator(tiny_model):
    done = ascend("stress", "--json", tiny_model, *EAGER, *HANGS, *EMBEDDING, timeout=850)
    assert (done.status, done.json["verdict"], done.json["suspects"][0]) == (1, "hang", OPERATOR)


@pytest.mark.slow
def test_bisect_names_the_operator(tiny_model):
    result = bisect(tiny_model, *EAGER, *HANGS, "--stall-timeout", 3, "--quick", *EMBEDDING)
    assert (result["cure"], result["failure"]["signature"]) == ([OPERATOR], "hang")


@pytest.mark.slow
def test_accuracy_passes_a_launch_with_graphs_and_catches_a_wrong_kernel(tiny_model, tmp_path):
    def accuracy(*arguments):
        return ascend("accuracy", "--json", tiny_model, *arguments, *EMBEDDING, timeout=800)

    baseline = tmp_path / "baseline.json"
    healthy = accuracy("--virtual", "310p3", "--reference", "none", "--save", baseline)
    assert (healthy.status, healthy.json["verdict"]) == (0, "pass"), healthy.stdout
    assert not {"batched", "capture_sizes", "prefix_cache"} & healthy.json["skipped"].keys()
    wrong = accuracy(*EAGER, "--fault", f"wrong={OPERATOR}", "--reference", baseline, "--check", "reference")
    assert (wrong.status, "reference.cosine" in failed(wrong)) == (1, True), wrong.stdout
