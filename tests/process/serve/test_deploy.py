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


def test_the_entrypoint_plans_the_pods_arguments_for_the_chips_that_it_asks_for():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    entrypoint = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])
    command, *rest = CONTAINER["args"]
    env = {**os.environ, "PATH": str(Path(ASCEND).parent), "VLLM_API_KEY": "hush-hush"}
    plan = json.loads(subprocess.check_output([*entrypoint, command, "--dry-run", "--json", *rest], env=env))
    flags = dict(zip(plan["argv"], plan["argv"][1:], strict=False))
    assert int(flags["--tensor-parallel-size"]) == CONTAINER["resources"]["limits"]["huawei.com/Ascend910"]
    assert int(flags["--port"]) == CONTAINER["ports"][0]["containerPort"]
    assert [warning["id"] for warning in plan["warnings"]] == ["model-unread"]


def test_the_liveness_probe_passes_a_server_that_needs_the_key():
    _, *words = CONTAINER["livenessProbe"]["exec"]["command"]
    with fake_server(api_key="hush-hush") as server:
        words[words.index("--url") + 1] = server.url
        assert ascend(*words, env={"OPENAI_API_KEY": "hush-hush"}).status == 0
