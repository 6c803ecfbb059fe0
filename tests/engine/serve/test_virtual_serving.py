"""`ascend serve --virtual`, with the official vLLM and vllm-ascend."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from ascend_cli.knowledge.releases import known_release
from ascend_cli.launch.network import free_port
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe import BUNDLED, load_recipe
from ascend_cli.launch.virtual_engine import build, virtual_engine
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.reports import INTERVAL
from testkit.cli import ascend
from testkit.server import await_ready, serving, started, survivors
from testkit.wheels import RAY, wheel_site
from tests.golden.released import assert_released_keys

pytestmark = pytest.mark.engine

PARSE = """
import json, sys
from vllm.entrypoints.openai.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser(allow_abbrev=False))
refused = []
for name, argv in json.load(sys.stdin).items():
    try:
        validate_parsed_serve_args(parser.parse_args(argv))
    except (SystemExit, ValueError, TypeError):
        refused.append(name)
print("\\n" + json.dumps(refused))
"""


def test_the_default_model_answers_the_openai_client():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with serving("--virtual", "310p3", "--api-key", "hush-hush") as server:
        assert server.model == model
        assert (server.ready["soc"], server.ready["engine"]) == ("Ascend310P3", "0.23.0")
        assert_released_keys("engine serve ready", server.ready)
        question = [{"role": "user", "content": "What is the capital of France?"}]
        request = {"model": server.model, "messages": question, "temperature": 0, "max_tokens": 10}
        chat = server.client("hush-hush").chat.completions
        whole = chat.create(**request).choices[0].message.content
        pieces = [chunk.choices[0].delta.content or "" for chunk in chat.create(**request, stream=True)]
        assert "Paris" in whole
        assert ("".join(pieces), len(pieces) > 2) == (whole, True)
        with pytest.raises(openai.AuthenticationError):
            server.client("wrong").chat.completions.create(**request)
        assert "hush" not in (server.folder / "engine.log").read_text()
        assert "says nothing about a real NPU's speed" in server.stderr

        # The doctor finds the server below any supervisor, and asks it with its own key.
        seen = ascend("doctor", "--pid", server.process.pid, "--json").json
        assert (seen["state"], seen["hosts"][0]["versions"]["vllm-ascend"]) == ("answering", "0.23.0")
        assert [finding["id"] for finding in seen["findings"] if finding["severity"] == "error"] == []
        assert "run_busy_loop" in Path(seen["folder"], "evidence/stacks.txt").read_text()
        assert "Application startup complete" in Path(seen["folder"], "engine.log").read_text()
        compared = ascend("compare", server.folder, seen["folder"], "--json").json
        assert compared["differences"] == []
        listed = {run["folder"]: run["live"] for run in ascend("runs", "--json").json["runs"]}
        assert (listed[str(server.folder)], listed[seen["folder"]]) == (True, False)


@pytest.mark.parametrize(
    ("release", "effective"),
    [pytest.param("0.23.0", "FULL_AND_PIECEWISE", marks=pytest.mark.slow), ("0.18.0rc1", "PIECEWISE")],
)
def test_the_mode_in_effect_is_reported_and_nothing_survives_a_sigkill(tiny_model, release, effective):
    words = ("--virtual", "310p3", "--engine", release, "--graph-mode", "full_and_piecewise")
    with serving(tiny_model, *words, "--", "--cudagraph-capture-sizes", "1", "2") as server:
        assert server.ready["graph_mode"] == {"requested": "FULL_AND_PIECEWISE", "effective": effective}
        assert ("The graph mode in effect is PIECEWISE" in server.stderr) == (release == "0.18.0rc1")
        assert len(server.greedy("hello", 4)) == 4
        tree = server.tree()
        assert any("EngineCore" in process.name() for process in tree)
        server.process.kill()
        assert survivors(tree) == []


@pytest.mark.slow
def test_a_failed_start_names_the_first_cause(tiny_model, tmp_path):
    broken = shutil.copytree(tiny_model, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"not weights")
    result = ascend("serve", broken, "--virtual", "310p3", "--port", "0", "--json", timeout=800)
    assert result.status == 1
    assert "SafetensorError" in result.json["findings"][0]["evidence"]
    assert "Traceback" not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.23.0", "0.18.0rc1"])
def test_the_engines_own_parser_accepts_every_recipe_and_default(tiny_model, release):
    cases = {
        f"{soc} {mode.value}": LaunchOptions(str(tiny_model), soc=soc, engine=release, graph_mode=mode.value)
        for soc in ("310p3", "910b3", "910_9392", "950pr")
        for mode in GraphMode
    }
    for recipe in map(load_recipe, BUNDLED.glob("*.yaml")):
        for node in range(len(recipe.nodes)) or [None]:
            if known_release(release).within(recipe.releases):
                where = {"soc": recipe.families[0].value, "engine": release, "node": node}
                head = None if node is None else "127.0.0.1"
                cases[f"{recipe.name} {node}"] = LaunchOptions(recipe=recipe.name, head=head, **where)
    launches = {name: plan_launch(options, dry_run=True) for name, options in cases.items()}
    argvs = {name: launch.argv[2:] for name, launch in launches.items() if launch.argv[1] == "serve"}
    argvs |= {
        "bad flag": ["m", "--max-model-length", "1"],
        "bad key": ["m", "-cc", '{"cudagraph_modes":"FULL"}'],
    }

    virtual = plan_launch(LaunchOptions(str(tiny_model), virtual="910b3", engine=release))
    build(virtual.target.virtual_engine)
    parsed = subprocess.run(
        [virtual.target.python, "-c", PARSE],
        input=json.dumps(argvs),
        env=virtual.environment,
        capture_output=True,
        text=True,
    )
    assert parsed.returncode == 0, parsed.stderr[-3000:]
    assert json.loads(parsed.stdout.splitlines()[-1]) == ["bad flag", "bad key"], parsed.stderr[-3000:]


@pytest.mark.slow
def test_two_data_parallel_nodes_on_loopback_both_serve(tiny_model, tmp_path):
    flags = {"data-parallel-size": 2, "data-parallel-size-local": 1, "data-parallel-rpc-port": free_port()}
    nodes = [{"flags": {"api-server-count": 1}}, {"flags": {"headless": True, "data-parallel-start-rank": 1}}]
    recipe = tmp_path / "two.yaml"
    recipe.write_text(json.dumps({"version": 1, "graph_mode": "none", "flags": flags, "nodes": nodes}))
    words = (tiny_model, "--virtual", "310p3", "--recipe", recipe, "--head", "127.0.0.1", "--node")
    with started(*words, 0) as first, started(*words, 1) as second:
        head, other = await_ready(*first), await_ready(*second)
        assert other.url is None
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(head.greedy, ["hello"] * 16))
        assert answers == [answers[0]] * 16
        time.sleep(4 * INTERVAL)
        ranks = [*head.workers(), *other.workers()]
        assert [(report.rank, report.steps > 0) for report in ranks] == [(0, True), (1, True)]


@pytest.mark.slow
def test_the_plan_reaches_rays_workers_and_they_report_without_a_shared_disk(tiny_model):
    apart = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*apart, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    build(engine := virtual_engine())
    done = subprocess.run(
        [
            *apart,
            sys.executable,
            "-m",
            "tests.engine.serve.ray_cluster",
            engine.python,
            tiny_model,
            "npu::npu_swiglu",
        ],
        env={**os.environ, "PYTHONPATH": str(wheel_site(*RAY))},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    seen = json.loads(done.stdout)
    assert [(rank, hits["npu::npu_swiglu"] > 0) for rank, hits in seen["hits"].items()] == [
        ("0", True),
        ("1", True),
    ]
    assert "warning" not in seen["stderr"]
    assert "this process keeps its recording and stacks in" in seen["log"]
