"""`ascend serve` without --virtual, on hosts with an `npu-smi` and an engine that are stand-ins."""

import json
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from testkit.cli import ascend
from testkit.npu_smi import BUSY, CARDS, install_npu_smi, write_program
from testkit.server import serving
from testkit.stand_in_engine import install_engine


def host(folder, family, cards=2, release="0.23.0", built_for=None, files=None, **details):
    engine = install_engine(folder, built_for or family, release, files=files)
    root = {"ASCEND_CLI_HOST_ROOT": str(folder / "root")}
    return install_npu_smi(folder, family, cards, **details) | engine | root


def started_with(server):
    with urllib.request.urlopen(f"{server.url}/started") as answer:
        return json.load(answer)


@pytest.mark.parametrize("family", ["310P", "A2", "A3", "A5"])
def test_each_family_is_found_and_served_with_its_own_defaults(tmp_path, config_model, family):
    with serving(config_model, "--", "-tp", "2", env=host(tmp_path, family)) as server:
        started = started_with(server)
        log = (server.folder / "engine.log").read_text()
        assert "warning" not in server.stderr
    mode = "FULL_DECODE_ONLY" if family == "310P" else "FULL_AND_PIECEWISE"
    assert (server.ready["soc"], server.ready["virtual"]) == (CARDS[family].soc, False)
    assert server.ready["graph_mode"] == {"requested": mode, "effective": mode}
    assert started["argv"][:4] == ["serve", str(config_model), "--host", "127.0.0.1"]
    assert ("float16" in started["argv"]) == (family == "310P")
    assert not [name for name in started["env"] if name.startswith("ASCEND_VIRTUAL")]
    assert "Starting to load model" in log
    assert "ASCEND_CLI_REPORT" not in log


def test_a_mode_that_the_workers_lowered_is_reported(tmp_path, config_model):
    with serving(config_model, env=host(tmp_path, "A2") | {"STAND_IN_MODE": "NONE"}) as server:
        assert server.ready["graph_mode"] == {"requested": "FULL_AND_PIECEWISE", "effective": "NONE"}
        assert "in effect is NONE, not the FULL_AND_PIECEWISE" in server.stderr


@pytest.mark.parametrize("words", [["--api-key", "hush-hush"], ["--", "--api-key", "hush-hush", "hush-more"]])
def test_a_key_reaches_the_engine_and_no_file(tmp_path, config_model, words):
    with serving(config_model, *words, env=host(tmp_path, "A2")) as server:
        assert "hush-hush" in json.dumps(started_with(server))
        written = [path.read_text() for path in server.folder.rglob("*") if path.is_file()]
        assert len(written) >= 3
        assert "hush" not in "".join([*written, server.stderr])


@pytest.mark.parametrize(
    ("details", "words", "env", "said"),
    [
        (
            {"built_for": "A2"},
            [],
            {},
            ["built for A2", "vllm-ascend:v0.23.0-310p", "SOC_VERSION=ascend310p1"],
        ),
        ({"cards": 1}, ["--", "-tp", "4"], {}, ["needs 4 chips", "it has 2"]),
        ({}, ["--", "-tp", "2"], {"ASCEND_RT_VISIBLE_DEVICES": "1"}, ["it has 1", "hides 3 more"]),
        ({}, ["--env", "ASCEND_RT_VISIBLE_DEVICES=1", "--", "-tp", "2"], {}, ["it has 1"]),
        ({"memory_mb": 8}, [], {}, ["attention mask", "It has 8 MB"]),
        ({}, [], {"ASCEND_LAUNCH_BLOCKING": "1"}, ["ASCEND_LAUNCH_BLOCKING=1 does not work with graphs"]),
        ({"fails": BUSY}, [], {}, ["No Ascend NPU is available", "-8020", "--virtual"]),
        ({}, ["--soc", "910b3"], {}, ["the chips here are 310P"]),
        ({}, ["--engine", "0.18.0"], {}, ["has 0.23.0"]),
        (
            {},
            ["--", "-tp", "3", "--dtype", "bfloat16"],
            {},
            ["cannot compute in bfloat16", "Also:", "3 chips"],
        ),
    ],
)
def test_refusals_come_before_anything_starts(tmp_path, config_model, details, words, env, said):
    env = host(tmp_path, "310P", **details) | env
    result = ascend(
        "serve", config_model, "--json", "--port", "0", "--out", tmp_path / "run", *words, env=env
    )
    assert result.status == 2
    assert [text for text in said if text not in result.stderr] == []
    assert result.json["error"]["fix"]
    assert not (tmp_path / "run").exists()


def test_a_port_that_another_vllm_shares_is_busy(tmp_path, config_model):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        result = ascend("serve", config_model, "--port", other.getsockname()[1], env=host(tmp_path, "A2"))
    assert (result.status, "is in use" in result.stderr) == (2, True)


def test_a_host_without_an_npu_or_without_the_engine(tmp_path, config_model):
    bare = {"ASCEND_CLI_HOST_ROOT": str(tmp_path), "PATH": str(tmp_path)}
    result = ascend("serve", config_model, env=bare)
    assert result.status == 2
    assert all(
        text in result.stderr for text in ("npu-smi is not on PATH", "/dev/davinci", "--virtual 310p3")
    )
    assert "has no vllm-ascend" in ascend("serve", config_model, env=install_npu_smi(tmp_path, "A2")).stderr
    assert "does not run on" in ascend("serve", config_model, env=install_npu_smi(tmp_path, "910A")).stderr


def test_a_held_or_sick_chip_and_a_mismatched_vllm_get_warnings(tmp_path, config_model):
    env = install_npu_smi(tmp_path, "A2", health="Alarm", used_mb=60000, holders=[(4242, "python", 57000)])
    env |= install_engine(tmp_path, "A2", "0.23.0", vllm="0.24.0")
    warnings = {
        w["id"]: w["message"]
        for w in ascend("serve", config_model, "--dry-run", "--json", env=env).json["warnings"]
    }
    assert warnings.keys() == {"chip-health", "memory-held", "vllm-mismatch"}
    assert "python (pid 4242)" in warnings["memory-held"]


def test_the_mask_is_not_counted_where_torch_npu_compresses_it(tmp_path, config_model):
    files = {
        "vllm_ascend/_310p/attention/attention_mask.py": "def is_compressed_mask_supported(): ...",
        "torch_npu/__init__.py": "",
        "torch_npu/op_plugin/atb/_atb_ops.py": "'_npu_flash_attention_v3'",
    }
    words = (
        "serve",
        config_model,
        "--dry-run",
        "--env",
        "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1",
        "--",
        "--max-model-len",
        "256K",
    )
    assert ascend(*words, env=host(tmp_path / "old", "310P")).status == 2
    assert ascend(*words, env=host(tmp_path / "new", "310P", files=files)).status == 0


@pytest.mark.parametrize("named", [True, False], ids=["--python", "vllm on PATH"])
def test_another_interpreter_gets_the_runtime_and_nothing_else_of_ours(tmp_path, config_model, named):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    python = tmp_path / "other/bin/python"
    site = install_engine(tmp_path, "A2")["PYTHONPATH"]
    (next(tmp_path.glob("other/lib/*/site-packages")) / "engine.pth").write_text(site)
    env = install_npu_smi(tmp_path, "A2")
    if not named:
        (tmp_path / "bin/vllm").write_text(f"#!{python}\n")
        (tmp_path / "bin/vllm").chmod(0o755)
    words = ["--python", tmp_path / "other"] if named else []
    plan = ascend("serve", config_model, "--dry-run", "--json", *words, env=env).json
    assert plan["argv"][0] == str(python)
    look = (
        "import importlib.metadata as m, importlib.util as u;"
        "print([p.load().__module__ for p in m.entry_points(group='vllm.general_plugins')],"
        "[n for n in ('ascend_cli', 'ascend_virtual', 'torch_npu', 'typer') if u.find_spec(n)])"
    )
    seen = subprocess.run([python, "-c", look], env=plan["env"], cwd=tmp_path, capture_output=True, text=True)
    assert seen.stdout == "['ascend_runtime.plugin'] []\n", seen.stderr


def test_a_dry_run_on_a_laptop_prints_a_command_that_a_shell_runs_as_planned(tmp_path):
    odd = "it's $(touch pwned) `x` 昇腾\n\\"
    words = [
        "serve",
        "Qwen/Qwen3-8B",
        "--dry-run",
        "--soc",
        "310p3",
        "--engine",
        "0.18.0rc1",
        "--env",
        f"ODD={odd}",
    ]
    words += ["--unset", "GONE", "--api-key", "hush-hush", "--", "--served-model-name", odd]
    text, plan = ascend(*words).stdout, ascend(words[0], "--json", *words[1:]).json
    assert "hush" not in text + json.dumps(plan)
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    write_program(tmp_path / "vllm", f"exec {sys.executable} -X utf8 -c '{show}' \"$@\"")
    shell = {"PATH": f"{tmp_path}:/usr/bin:/bin", "GONE": "1", "VLLM_API_KEY": "from the shell"}
    argv, env = json.loads(subprocess.check_output(["sh", "-c", text], env=shell, cwd=tmp_path))
    assert ["vllm", *argv] == plan["argv"]
    assert plan["env"].items() <= env.items()
    assert (env["ODD"], env["VLLM_API_KEY"], "GONE" in env) == (odd, "from the shell", False)
    assert not Path(tmp_path, "pwned").exists()


def test_a_dry_run_imports_nothing_heavy(config_model):
    result = ascend("serve", config_model, "--dry-run", "--soc", "a2", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "ascend_cli.launch.planner" in imported
    assert not imported & {"torch", "transformers", "huggingface_hub", "aiohttp", "yaml", "psutil"}
