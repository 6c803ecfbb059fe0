"""The doctor's ids on stand-in hosts, whose npu-smi and interpreter are child processes."""

import json

import pytest

from testkit.npu_smi import BUSY
from testkit.stand_in_host import ATB, CANN, stand_in_host
from tests.golden.released import ascend, assert_released_findings, released, write_model


def healthy(host):
    pass


def with_busy_chips(host):
    host.npu_smi(fails=BUSY)
    host.write("/proc/mounts", "shm /dev/shm tmpfs rw,size=65536k 0 0")
    host.install("vllm", "0.24.0")
    host.write("site-packages/vllm/__init__.py")


def with_sick_chips_and_old_toolkits(host):
    host.npu_smi(health="Alarm", used_mb=30000, holders=[(7, "python", 27000)])
    host.write("/usr/local/Ascend/driver/version.info", "Version=24.1.0")
    host.write(f"{CANN}/aarch64-linux/ascend_toolkit_install.info", "version=8.5.1")
    host.compiler("Ascend910B1")


def with_parts_missing(host):
    host.remove("dev/davinci_manager", "usr/local/Ascend/driver", CANN, ATB, "site-packages/torch_npu*")


def with_a_wrong_shell(host):
    del host.env["LD_LIBRARY_PATH"]
    host.env.update(ASCEND_LAUNCH_BLOCKING="1", TASK_QUEUE_ENABLE="2", VLLM_ASCEND_ENABLE_NX="0")
    host.env.update(ASCEND_RT_VISIBLE_DEVICES="8")


def with_wrong_packages(host):
    host.write("site-packages/vllm_ascend/_build_info.py", "__device_type__ = 'A2'")
    host.install("triton-ascend", "3.2.2")
    host.npu_smi(used_mb=30000)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("310P", healthy),
        ("A3", healthy),
        ("A2", with_busy_chips),
        ("A3", with_sick_chips_and_old_toolkits),
        ("A2", with_parts_missing),
        ("A2", with_a_wrong_shell),
        ("310P", with_wrong_packages),
    ],
)
def test_a_host_gives_the_released_ids(family, change, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    host = stand_in_host(tmp_path, family)
    change(host)
    result = ascend("doctor", "--json", "--python", host.python, env=host.env)
    name = f"{family} host {change.__name__}"
    assert_released_findings(name, result)
    assert set(released("passed_checks", name, result.json["passed"])) <= set(result.json["passed"])


@pytest.mark.parametrize(
    ("name", "family", "config", "recipe"),
    [
        (
            "flags",
            "310P",
            {"kv_lora_rank": 512, "head_dim": 512},
            {
                "families": ["A2"],
                "flags": {
                    "dtype": "bfloat16",
                    "kv-cache-dtype": "fp8",
                    "tensor-parallel-size": 3,
                    "pipeline-parallel-size": 64,
                    "max-model-len": 131072,
                    "max-num-seqs": 64,
                    "max-num-batched-tokens": 32,
                },
            },
        ),
        (
            "variables",
            "A2",
            {},
            {
                "graph_mode": "piecewise",
                "env": {"ASCEND_LAUNCH_BLOCKING": "1", "TASK_QUEUE_ENABLE": "2", "VLLM_PLUGINS": "other"},
                "flags": {"gpu-memory-utilization": 0.1, "distributed-executor-backend": "ray"},
            },
        ),
        ("runner", "310P", {}, {"flags": {"enable-expert-parallel": True}, "releases": ">=0.35"}),
        ("runner variable", "A2", {}, {"env": {"VLLM_USE_V2_MODEL_RUNNER": "0"}, "releases": ">=0.35"}),
        ("compile", "A2", {}, {"graph_mode": "piecewise", "flags": {"compilation-config": {"mode": 0}}}),
    ],
)
def test_a_refused_recipe_gives_the_released_ids(name, family, config, recipe, tmp_path):
    host, model = stand_in_host(tmp_path, family), write_model(tmp_path / "model", **config)
    if "releases" in recipe:
        host.install("vllm-ascend", "0.35.0rc1")
    path = tmp_path / "recipe.yaml"
    path.write_text(json.dumps({"version": 1, "name": "mine", "model": str(model), **recipe}))
    result = ascend("doctor", "--json", "--recipe", path, "--python", host.python, env=host.env)
    assert result.status == 1
    assert_released_findings(f"recipe with wrong {name}", result)
