"""Every command with `--hosts`, on two nodes of an engine that starts in seconds."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ascend_cli.monitor.run_folder import read_run
from testkit import toy_engine
from testkit.bisect_runs import bisect, journal_lines
from testkit.cli import ASCEND, ascend
from testkit.nodes import local_hosts, node_processes, service_of, write_recipe
from testkit.outage import send
from testkit.server import await_ready, started, survivors, until

pytestmark = pytest.mark.slow

NOISE = "aten::exponential_"
HANG = ("--fault", f"hang={NOISE},rank=1", "--stall-timeout", "5")


@pytest.fixture
def env(tmp_path):
    return toy_engine.install(tmp_path) | {"XDG_STATE_HOME": str(tmp_path / "launcher")}


@pytest.fixture
def launch(tmp_path, tiny_model):
    model = tmp_path / "model"
    model.mkdir()
    shutil.copy(tiny_model / "config.json", model)
    (model / "model.safetensors").write_bytes(b"")
    chip = ("--virtual", "310p3", "--python", sys.executable)
    return (model, *chip, "--recipe", write_recipe(tmp_path), *local_hosts(tmp_path))


def test_stress_names_the_node_and_rank_and_bisect_goes_on_from_its_folder(launch, env, tmp_path):
    out = tmp_path / "stress"
    found = ascend(
        "stress", *launch, *HANG, "--requests", 8, "--out", out, "--json", env=env, timeout=400
    ).json
    assert (found["verdict"], found["suspects"][0]) == ("hang", NOISE)
    assert (found["ranks"][0]["rank"], found["ranks"][0]["node"]) == (1, "beta")
    assert "rank 1" in (out / "nodes/node1/evidence/stacks.txt").read_text()
    result = bisect("--from", out, "--stall-timeout", 5, "--quick", env=env)
    assert (result["cure"], result["trials"] <= 4) == ([NOISE], True)
    assert "--hosts alpha,beta" in json.dumps(result)
    assert survivors(node_processes(tmp_path)) == []


def test_wrong_output_is_cured_by_switching_both_nodes_while_they_run(launch, env):
    result = bisect(*launch, "--fault", "wrong=npu::npu_swiglu", "--requests", 4, "--quick", env=env)
    assert result["cure"] == ["npu::npu_swiglu"]
    assert result["trials"] < len(result["history"])


def test_accuracy_locates_a_wrong_kernel_on_the_second_node(launch, env):
    words = ("--fault", "wrong=npu::npu_swiglu,rank=1", "--locate", "--check", "batched", "--json")
    done = ascend("accuracy", *launch, *words, env=env, timeout=400)
    [located] = (check for check in done.json["checks"] if check["name"] == "locate.differences")
    assert (done.status, located["passed"]) == (1, False), done.stdout
    assert "npu::npu_swiglu" in done.json["summary"]
    assert "rank 1" in done.json["summary"]


def test_a_hang_on_the_second_node_is_healed(launch, env):
    with started(*launch, *HANG, "--heal", env=env) as start:

        def sampled(server):
            return send(
                server.client(timeout=60), server.model, "Hi there", {"temperature": 1, "max_tokens": 4}
            )

        server = await_ready(*start)
        assert not sampled(server)
        healed = await_ready(*start)
        assert (healed.url, sampled(healed)) == (server.url, True)
        assert healed.ready["fallbacks_in_effect"] == {NOISE: "host"}


def give_each_node_a_server(folder):
    nodes = [{"flags": {"data-parallel-rank": rank}} for rank in (0, 1)]
    write_recipe(folder, flags={"data-parallel-size": 2}, nodes=nodes)


def test_the_load_reaches_every_node_that_has_a_server(launch, env, tmp_path):
    give_each_node_a_server(tmp_path)
    env["TOY_BLACK_BOX"] = "1"
    done = ascend("stress", *launch, *HANG, "--requests", 24, "--json", env=env, timeout=400)
    assert done.json["verdict"] == "hang", done.stderr
    assert (done.json["ranks"][0]["rank"], done.json["ranks"][0]["node"]) == (1, "beta")
    traffic = read_run(done.json["folder"]).traffic
    assert (traffic.engines, traffic.batch.engine) == ((0, 1), 1)


def test_a_search_resumes_after_a_lost_node_and_a_killed_launcher(launch, env, tmp_path):
    out = tmp_path / "run"
    argv = [ASCEND, "bisect", "--out", out, *launch, *HANG, "--requests", "8", "--quick"]
    with subprocess.Popen(list(map(str, argv)), env=os.environ | env, stdout=subprocess.PIPE) as search:
        try:
            until(lambda: (out / "trials/02/nodes.json").exists(), 400)
            service_of(tmp_path, "beta").kill()
            said = " ".join(search.communicate(timeout=200)[0].decode().split())
        finally:
            search.kill()
    assert (search.returncode, "connection to beta was lost" in said) == (3, True), said
    assert len(journal_lines(out)) == 2
    with subprocess.Popen([ASCEND, "bisect", "--resume", out], env=os.environ | env) as search:
        try:
            until(lambda: node_processes(tmp_path, word="--headless"), 400)
        finally:
            search.kill()
    assert survivors(node_processes(tmp_path)) == []
    assert bisect("--resume", out, env=env)["cure"] == [NOISE]
