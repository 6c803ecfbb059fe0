"""Files that the release wrote are still read whole. These need no child process."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from ascend_runtime.plan import Plan, RecordLevel, Tier
from ascend_runtime.recorder.suspects import rank_states, suspects
from ascend_runtime.reports import read_recording, read_reports, workers
from testkit.fake_server import fake_server
from testkit.toy_server import toy_server
from tests.golden.released import (
    CASES,
    DATA,
    ascend,
    assert_released_findings,
    assert_released_keys,
    released,
    stored_file,
    stored_run,
    write_model,
)

RUNS = sorted(path.name.removesuffix(".tar.xz") for path in (DATA / "runs").iterdir())
STORE_LOG = """\
store client 1.2
fetching weights
ERROR cannot reach store-1 after 3 tries: timed out
ERROR cannot reach store-1 after 4 tries: timed out
RuntimeError: weights could not be read
RuntimeError: the pod is being restarted
"""


def test_the_recipe_of_a_cure_is_shown_and_planned(tmp_path):
    path = stored_file("recipe.yaml", tmp_path)
    write_model(tmp_path / "model")
    [shown] = ascend("recipes", "--json", path).json["recipes"]
    assert yaml.safe_load(path.read_text()).items() <= shown.items()
    plan = ascend("serve", "--dry-run", "--json", "--recipe", path, "--virtual", "310p3").json
    assert (plan["model"], plan["graph_mode"]["planned"]) == (str(tmp_path / "model"), "NONE")
    assert (plan["fallbacks"], plan["warnings"]) == ({"aten::exponential_": "host"}, [])


@pytest.mark.parametrize(("wrong", "status"), [("", 0), ("always", 1)])
def test_a_baseline_brings_its_protocol_and_judges_a_server(wrong, status, tmp_path):
    baseline = stored_file("baseline.json", tmp_path)
    with toy_server(wrong=wrong) as toy:
        result = ascend(
            "accuracy", "--json", "--url", toy.url, "--reference", baseline, "--check", "reference"
        )
    assert (result.status, result.json["seed"]) == (status, 5)
    positions = result.json["comparisons"][0]["positions"]
    assert positions == released("stored", f"baseline positions {status}", positions)


@pytest.mark.parametrize("name", ["workload.json", "failure.json", "folder"])
def test_a_replay_sends_the_same_requests(name, tmp_path):
    source = stored_run("stress-hang", tmp_path) if name == "folder" else stored_file(name, tmp_path)
    with fake_server() as server:
        result = ascend("stress", "--json", "--url", server.url, "--replay", source)
    assert (result.status, result.json["verdict"]) == (0, "pass")
    # A request for one token asks whether the server is alive, and is no part of the workload.
    sent = [body for body in server.bodies if body.get("max_tokens") != 1]
    old = released("stored", f"requests of {name}", sent)
    assert old
    assert [body for body in old if body not in sent] == []
    assert result.json["requests"]["completed"] == len(old)


def test_an_operator_plan_is_read_and_written_alike(tmp_path):
    text = stored_file("plan.json", tmp_path).read_text().strip()
    plan = Plan.from_environment({"ASCEND_CLI_PLAN": text})
    assert (plan.tier_of("npu::npu_swiglu"), plan.tier_of("npu::npu_rms_norm")) == (Tier.HOST, Tier.TORCH)
    assert (plan.synchronised, plan.record) == ({"aten::cumsum"}, RecordLevel.DEVICE)
    assert plan.to_json() == text
    assert plan.digest == released("stored", "plan digest", plan.digest)


def test_an_operator_plan_that_splits_graphs_is_read_and_written_alike(tmp_path):
    text = stored_file("split-plan.json", tmp_path).read_text().strip()
    plan = Plan.from_json(text)
    assert (plan.split, plan.to_json()) == ({"npu::npu_swiglu"}, text)


@pytest.mark.parametrize(
    ("language", "title"),
    [("en", "The model store does not answer: store-1"), ("zh", "模型仓库没有响应：store-1")],
)
def test_a_users_signature_is_found(language, title, tmp_path):
    (tmp_path / "log").write_text(STORE_LOG)
    knowledge = stored_file("knowledge.yaml", tmp_path)
    result = ascend("doctor", "--json", "--lang", language, "--knowledge", knowledge, tmp_path / "log")
    assert_released_findings("own signature", result)
    first = result.json["findings"][0]
    assert (first["id"], first["title"], first["certainty"]) == ("model-store-down", title, "verified")


def test_a_users_signature_in_the_config_folder_replaces_ours(tmp_path):
    folder = Path(os.environ["XDG_CONFIG_HOME"], "ascend", "doctor")
    folder.mkdir(parents=True)
    shutil.copy(DATA / "files" / "knowledge.yaml", folder)
    first = ascend("doctor", "--json", CASES / "doctor" / "logs" / "libatb_missing.log").json["findings"][0]
    assert (first["id"], first["title"]) == ("libatb-missing", "Our image lacks NNAL")


@pytest.mark.parametrize(
    ("release", "applies"), [("0.18.0rc1", True), ("0.19.0rc1", False), ("0.13.0", False)]
)
def test_a_users_range_of_versions_goes_by_the_number_alone(release, applies, tmp_path):
    chips = (CASES / "hardware" / "310p3_single.txt").read_text()
    packages = f"torch==2.9.0\nvllm-ascend=={release}"
    (tmp_path / "report").write_text(f"{chips}\n{packages}\nENV Variables:\nHCCL_BUFFSIZE=20\n")
    knowledge = stored_file("knowledge.yaml", tmp_path)
    findings = ascend("doctor", "--json", "--knowledge", knowledge, tmp_path / "report").json["findings"]
    found = {finding["id"] for finding in findings}
    assert ("release-not-approved" in found, "buffer-too-small" in found) == (applies, True)


def test_the_saved_results_of_two_nodes_are_compared(tmp_path):
    nodes = [stored_file(name, tmp_path) for name in ("doctor-node.json", "soc-node.json")]
    result = ascend("doctor", "--json", *nodes)
    assert [host["family"] for host in result.json["hosts"]] == ["A3", "310P"]
    assert_released_findings("saved nodes", result)


@pytest.mark.parametrize("name", RUNS)
def test_the_doctor_reads_a_run_folder(name, tmp_path):
    result = ascend("doctor", "--json", stored_run(name, tmp_path))
    if name == "bisect-engine":
        # The release recognised nothing in this folder, although its search had seen a hang and cured it.
        assert (result.status, result.json["findings"][0]["id"]) == (1, "bisect-found-cure")
    else:
        assert_released_findings(f"folder {name}", result)
    assert_released_keys(f"doctor folder {name}", result.json, same_run=True)


def test_the_recording_of_a_hang_names_its_operator(tmp_path):
    ranks = stored_run("stress-hang", tmp_path) / "ranks"
    assert suspects(rank_states(ranks)) == ["aten::exponential_"]
    [worker] = workers(read_reports(ranks))
    assert worker.plan == json.loads(next(ranks.glob(f"*-{worker.pid}.json")).read_text())["plan"]
    entries = len(read_recording(ranks, worker).entries)
    assert entries == released("stored", "entries of the recording", entries)
