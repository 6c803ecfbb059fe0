"""Which of the head's variables replace those that Ray was started with, and how they get there."""

import json
import os

import pytest

from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, ray_overrides
from ascend_runtime import ray_variables


@pytest.fixture
def overrides(tmp_path):
    def of(backend="ray", node=0, **options):
        recipe = {
            "version": 1,
            "model": "Qwen/Qwen3-0.6B",
            "flags": {"tensor-parallel-size": 2, "distributed-executor-backend": backend},
            "env": {"HCCL_BUFFSIZE": "200", "ASCEND_RT_VISIBLE_DEVICES": "0,1"},
            "nodes": [{"env": {"OMP_NUM_THREADS": "1"}}, {"env": {"OMP_NUM_THREADS": "2"}}],
        }
        (path := tmp_path / "ray.yaml").write_text(json.dumps(recipe))
        chosen = LaunchOptions(recipe=str(path), soc="a2", node=node, head="127.0.0.1", **options)
        return set(ray_overrides(plan_launch(chosen, dry_run=True)))

    return of


def test_the_plan_and_the_settings_win_but_not_what_belongs_to_one_node_or_is_secret(overrides):
    names = overrides(env={"HF_TOKEN": "hf_abcdefgh", "HCCL_IF_IP": "127.0.0.1", "HCCL_DETERMINISTIC": None})
    assert {"ASCEND_CLI_PLAN", "ASCEND_CLI_REPORTS", "HCCL_BUFFSIZE", "HCCL_DETERMINISTIC"} <= names
    assert not names & {"HF_TOKEN", "HCCL_IF_IP", "ASCEND_RT_VISIBLE_DEVICES", "OMP_NUM_THREADS"}


def test_a_switch_of_a_nodes_own_variable_reaches_all_nodes(overrides):
    assert "OMP_NUM_THREADS" in overrides(env={"OMP_NUM_THREADS": "4"})


@pytest.mark.parametrize("changes", [{"backend": "mp"}, {"node": 1}])
def test_only_rays_head_overrides(overrides, changes):
    assert overrides(**changes) == set()


def test_a_worker_gets_the_engines_values_and_loses_what_the_engine_has_unset(monkeypatch):
    engine = {ray_variables.VARIABLE: "CHANGED,UNSET", "CHANGED": "a,b=c", "OWN": "head"}
    monkeypatch.setattr(os, "environ", engine)
    ray_variables.carry()
    worker = engine | {"RAY_RAYLET_PID": "7", "CHANGED": "old", "UNSET": "old", "OWN": "worker"}
    monkeypatch.setattr(os, "environ", worker)
    ray_variables.carry()
    assert (worker["CHANGED"], worker.get("UNSET"), worker["OWN"]) == ("a,b=c", None, "worker")


@pytest.mark.parametrize("before", [{}, {"RAY_RAYLET_PID": "7"}])
def test_a_plain_vllm_is_left_alone(monkeypatch, before):
    monkeypatch.setattr(os, "environ", after := dict(before))
    ray_variables.carry()
    assert after == before
