"""The whole path of a launch, with an engine that starts in seconds."""

import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from ascend_cli.launch.recipe import load_recipe
from testkit import toy_engine
from testkit.bisect_runs import bisect, journal_lines, signal_during
from testkit.cli import ascend
from testkit.npu_smi import install_npu_smi
from testkit.server import survivors
from testkit.stand_in_engine import install_engine

POOLING = ("--", "--runner", "pooling")


@pytest.fixture
def toy(tmp_path, tiny_model):
    env = toy_engine.install(tmp_path)
    # Without weights there is no second opinion from transformers, which would run another model.
    model = tmp_path / "model"
    model.mkdir()
    shutil.copy(tiny_model / "config.json", model)
    (model / "model.safetensors").write_bytes(b"")

    launch = (model, "--virtual", "310p3", "--python", sys.executable, "--graph-mode", "none")

    def run(*args, status=0):
        load = () if {"--accuracy", "--requests"} & set(args) else ("--requests", "4")
        return bisect(*launch, "--stall-timeout", "3", *load, *args, env=env, status=status)

    run.env, run.launch = env, launch
    return run


@pytest.mark.slow
def test_wrong_output_is_found_against_the_plainest_launch(toy):
    result = toy("--fault", "wrong=npu::npu_swiglu", "--quick")
    assert (result["cure"], result["failure"]["signature"]) == (["npu::npu_swiglu"], "wrong_output")
    assert [trial["result"] for trial in result["history"][:2]] == ["wrong_output", "pass"]
    fresh = [(trial["purpose"], trial["result"]) for trial in result["history"] if trial["start"] == 2]
    assert (result["trials"], fresh) == (2, [("confirm", "pass"), ("control", "wrong_output")])
    assert result["itl_ms"]["after"] > 0
    assert load_recipe(result["recipe"]).fallbacks == ("npu::npu_swiglu=torch",)


@pytest.mark.slow
def test_a_crash_at_start_up_is_cured_across_a_sigkill_and_the_output_is_checked(toy, tmp_path):
    folder, options = tmp_path / "run", ("--fault", "crash=npu::npu_rms_norm", "--requests", "4")
    status, tree = signal_during(3, signal.SIGKILL, folder, *toy.launch, *options, env=toy.env, live=True)
    assert (status, bool(tree), survivors(tree)) == (-signal.SIGKILL, True, [])
    assert load_recipe(str(folder / "provisional.yaml")).fallbacks == ("npu::npu_rms_norm=torch",)
    finished = journal_lines(folder)
    result = bisect("--resume", folder, env=toy.env)
    assert (len(finished), journal_lines(folder)[:3], result["trials"]) == (3, finished, 3)
    assert (result["cure"], result["provisional"]) == (["npu::npu_rms_norm"], None)
    assert not (folder / "provisional.yaml").exists()
    assert result["failure"]["signature"].endswith("at start-up")
    purposes = [trial["purpose"] for trial in result["history"]]
    report = Path(result["bug_report"]).read_text()
    assert f"agrees with that of trial {purposes.index('reference') + 1}" in report
    assert "npu_rms_norm" in report.partition("The operator alone")[2]

    again = ascend(*shlex.split(result["history"][0]["command"])[1:], "--json", env=toy.env, timeout=600)
    assert again.json["verdict"] == "crash"


@pytest.mark.slow
def test_a_cheaper_setting_replaces_the_operator_and_the_load_is_shortened(toy):
    fault = "hang=aten::exponential_,env=HCCL_OP_EXPANSION_MODE"
    first = toy("--fault", fault, "--env", "HCCL_OP_EXPANSION_MODE=AIV")
    assert (first["cure"], first["trials"]) == (["aten::exponential_"], 2)
    result = bisect("--resume", first["folder"], "--gentlest", env=toy.env)
    assert result["cure"] == ["HCCL_OP_EXPANSION_MODE"]
    assert result["causes"][0]["alternatives"] == ["aten::exponential_"]
    assert result["env"] == load_recipe(result["recipe"]).env == {"HCCL_OP_EXPANSION_MODE": None}
    parts = [line["details"]["part"] for line in journal_lines(Path(result["folder"]))[1:] if line["failure"]]
    assert (parts[0], set(parts[1:])) == ("whole", {"short 0", "shrunk"})


@pytest.mark.slow
def test_both_of_a_pair_are_named(toy):
    result = toy("--fault", "hang=aten::exponential_,with=npu::npu_swiglu", "--gentlest")
    assert (result["cure"], result["causes"][0]["alternatives"]) == (
        ["aten::exponential_"],
        ["npu::npu_swiglu"],
    )


@pytest.mark.slow
def test_a_healthy_launch_is_not_reproduced(toy):
    result = toy("--attempts", "2", status=3)
    assert (result["verdict"], result["cure"], result["recipe"]) == ("not_reproduced", [], None)


@pytest.mark.slow
def test_an_accuracy_check_is_the_test(toy):
    check = ("--accuracy", "none", "--accuracy-check", "batched", "--seed", "3", "--tolerance", "2")
    result = toy("--fault", "wrong=npu::npu_swiglu,chance=0.5", *check, "--quick")
    assert result["cure"] == ["npu::npu_swiglu"]
    assert result["history"][0]["command"].startswith("ascend accuracy")
    assert "--reference none --check batched --seed 3 --tolerance 2" in result["history"][0]["command"]


@pytest.mark.slow
def test_a_pooling_server_that_hangs_on_a_batch_is_cured_and_its_embeddings_are_checked(toy):
    result = toy("--fault", "hang=aten::sqrt", "--requests", "1", "--only", "batch", "--quick", *POOLING)
    assert (result["cure"], result["failure"]["signature"]) == (["aten::sqrt"], "hang")
    assert "output agrees with that of trial" in Path(result["bug_report"]).read_text()


@pytest.mark.slow
def test_wrong_embeddings_are_found_against_the_plainest_launch(toy):
    result = toy("--fault", "wrong=npu::npu_swiglu", "--no-hints", *POOLING)
    assert (result["cure"], result["failure"]["signature"]) == (["npu::npu_swiglu"], "wrong_output")
    rerun = [trial["command"] for trial in result["history"] if trial["result"] == "wrong_output"][-1]
    again = ascend("accuracy", "--json", *shlex.split(rerun)[2:], env=toy.env, timeout=600)
    assert "reference.cosine" in [check["name"] for check in again.json["checks"] if not check["passed"]]


@pytest.mark.slow
def test_an_accuracy_check_is_the_test_of_a_pooling_server(toy):
    check = ("--accuracy", "none", "--accuracy-check", "batched")
    result = toy("--fault", "wrong=npu::npu_swiglu,chance=0.5", *check, "--quick", *POOLING)
    assert (result["cure"], result["failure"]["signature"]) == (["npu::npu_swiglu"], "wrong_output")


def test_on_hardware_the_memory_of_our_chips_is_noted(tmp_path, tiny_model):
    env = install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2") | {"STAND_IN_START": "fail"}
    result = bisect(tiny_model, "--budget", "2", env=env, status=3)
    assert "out-of-memory" in result["failure"]["signature"] or "oom" in result["failure"]["signature"]
    assert (result["verdict"], result["trials"], result["virtual"]) == ("inconclusive", 2, False)
    assert len(journal_lines(Path(result["folder"]))[0]["job"]["idle_memory"]) == 1


@pytest.mark.slow
def test_a_variable_of_the_shell_is_the_cure_of_a_script_also_from_a_new_shell(toy, tmp_path):
    model, *options = toy.launch
    script, folder = tmp_path / "start.sh", tmp_path / "run"
    script.write_text(f"export HCCL_ALGO=$1\nvllm serve {model} --api-key hush-key\n")
    options += ["--recipe", script, "--set", "1=ring", "--stall-timeout", "3", "--requests", "4"]
    exported = {"HCCL_BUFFSIZE": "512", "CPU_AFFINITY_CONF": "2", "HF_TOKEN": "hush-token"}
    fault = ("--fault", "hang=aten::exponential_,env=HCCL_BUFFSIZE")
    bisect(*options, *fault, "--budget", "1", "--out", folder, env=toy.env | exported, status=3)
    other = {"HF_TOKEN": "hush-token", "ACL_OP_INIT_MODE": "1"}
    result = bisect("--resume", folder, "--budget", "20", "--gentlest", env=toy.env | other)
    assert result["cure"] == ["HCCL_BUFFSIZE"]
    cured = load_recipe(result["recipe"]).env
    assert cured.items() >= {"HCCL_BUFFSIZE": None, "CPU_AFFINITY_CONF": "2", "HCCL_ALGO": "ring"}.items()
    assert "ACL_OP_INIT_MODE" not in cured
    assert "export CPU_AFFINITY_CONF=2\n" in result["next"][1]
    assert "--env HCCL_BUFFSIZE=512" in result["history"][0]["command"]
    assert [path for path in folder.rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


@pytest.mark.slow
def test_a_search_for_wrong_logits_only_notes_a_fault_of_the_sampler(toy):
    # The toy engine ignores a request's seed.
    check = ("--accuracy", "none", "--accuracy-check", "batched,seed")
    result = toy("--fault", "wrong=npu::npu_swiglu,chance=0.5", *check, "--quick")
    assert result["cure"] == ["npu::npu_swiglu"]
    assert "The sampler has a fault of its own" in Path(result["bug_report"]).read_text()
