import json

import pytest

from ascend_cli.doctor.files import examine_files
from ascend_cli.doctor.runs import run_family, run_findings
from ascend_cli.hardware.families import Family
from ascend_cli.logs.explain import explain

STACKS = """===== the API server (pid 1) =====
Thread 0x2 (most recent call first):
  File "/l/site-packages/uvloop/__init__.py", line 2 in run
===== rank 0 (pid 2) =====
Thread 0x3 (most recent call first):
  File "/l/site-packages/vllm_ascend/worker/model_runner_v1.py", line 5 in execute_model
"""
LAUNCH = {"soc": "Ascend910B3", "engine": "0.23.0", "model": "m", "argv": ["vllm", "serve", "m"]}
FAILURE = {"summary": "No token.", "stage": "load", "signature": "hang", "time": "2026-01-02T03:04:05+08:00"}


def write_start(folder):
    (folder / "evidence").mkdir(parents=True)
    (folder / "evidence/stacks.txt").write_text(STACKS)
    (folder / "launch.json").write_text(json.dumps(LAUNCH))


def told(folder, knowledge, **result):
    result = {"failure": FAILURE, "next": ["ascend next"], **result}
    launch = {} if "history" in result else LAUNCH
    [finding] = run_findings(folder, result, launch, knowledge)
    text = " ".join([finding.title, finding.evidence, finding.cause, finding.fix])
    for part in ("03:04:05+08:00", "Ascend910B3", "0.23.0", "vllm serve m", "model_runner_v1.py:5"):
        assert part in text
    assert run_family(folder, result, launch) is Family.A2
    return finding


@pytest.mark.parametrize(
    ("stored", "command"), [({"command": "serve"}, "serve"), ({}, "serve"), ({"seed": 0}, "stress")]
)
def test_a_failed_run_is_credited_to_its_command(tmp_path, knowledge, stored, command):
    write_start(tmp_path)
    finding = told(tmp_path, knowledge, verdict="hang", **stored)
    assert finding.cause.startswith(f"`ascend {command}` saw")
    assert finding.fix.endswith("ascend next")


@pytest.mark.parametrize(
    ("verdict", "id"), [("found", "bisect-found-cure"), ("inconclusive", "bisect-found-no-cure")]
)
def test_a_bisect_tells_its_answer(tmp_path, knowledge, verdict, id):
    write_start(tmp_path / "trials/01")
    assert told(tmp_path, knowledge, verdict=verdict, history=[], cure=["aten::sort"]).id == id


def test_a_run_folder_gives_its_chip_to_the_reading_of_its_log(tmp_path, knowledge):
    write_start(tmp_path)
    (tmp_path / "result.json").write_text(json.dumps({"verdict": "hang", "failure": FAILURE}))
    (tmp_path / "engine.log").write_text("Triton not installed or not compatible\n")
    assert [finding.id for finding in examine_files([str(tmp_path)], knowledge).findings] == ["run-failed"]


def test_a_damaged_result_is_read_as_far_as_it_goes(tmp_path, knowledge):
    result = {"verdict": "hang", "failure": 3, "suspects": 4, "next": {}}
    assert [finding.id for finding in run_findings(tmp_path, result, {}, knowledge)] == ["run-failed"]


@pytest.mark.parametrize(("family", "mentions"), [(None, 2), (Family.P310, 2), (Family.A2, 0)])
def test_advice_for_a_310p_is_not_given_to_another_chip(tmp_path, family, mentions):
    (tmp_path / "log").write_text("Triton not installed or not compatible\nRuntimeError: NPU out of memory\n")
    assert sum("310P" in str(finding) for finding in explain(tmp_path / "log", family=family)) == mentions
