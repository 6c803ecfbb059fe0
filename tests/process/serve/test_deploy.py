"""No container runs here, but the commands in the deployment files do."""

import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from testkit.cli import ASCEND, ascend
from testkit.fake_server import fake_server
from testkit.paths import ROOT

DEPLOYMENT = next(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
[CONTAINER] = DEPLOYMENT["spec"]["template"]["spec"]["containers"]


def test_the_image_keeps_its_bases_entry_point_and_takes_each_command_bare(tmp_path):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert "\nENTRYPOINT" not in dockerfile
    assert "command" not in CONTAINER
    folder = tmp_path / "commands"
    making = re.search(r"^RUN (mkdir .*)", dockerfile, re.MULTILINE)[1].replace(
        "/opt/ascend-commands", str(folder)
    )
    subprocess.run(["sh", "-c", making], check=True)
    assert {path.name for path in folder.iterdir()} == {
        path.stem for path in (ROOT / "ascend_cli/commands").glob("[a-z]*.py")
    } - {"options"}
    env = {**os.environ, "PATH": f"{Path(ASCEND).parent}:{folder}"}
    assert "qwen3-8b" in subprocess.check_output(["recipes", "--json"], env=env, text=True)


def test_the_pods_arguments_are_planned_for_the_chips_that_it_asks_for():
    program, command, *rest = CONTAINER["args"]
    env = {**os.environ, "PATH": str(Path(ASCEND).parent), "VLLM_API_KEY": "hush-hush"}
    plan = json.loads(subprocess.check_output([program, command, "--dry-run", "--json", *rest], env=env))
    flags = dict(zip(plan["argv"], plan["argv"][1:], strict=False))
    assert int(flags["--tensor-parallel-size"]) == CONTAINER["resources"]["limits"]["huawei.com/Ascend910"]
    assert int(flags["--port"]) == CONTAINER["ports"][0]["containerPort"]
    assert [warning["id"] for warning in plan["warnings"]] == ["model-unread"]


def test_the_liveness_probe_passes_a_server_that_needs_the_key():
    _, *words = CONTAINER["livenessProbe"]["exec"]["command"]
    with fake_server(api_key="hush-hush") as server:
        words[words.index("--url") + 1] = server.url
        assert ascend(*words, env={"OPENAI_API_KEY": "hush-hush"}).status == 0
