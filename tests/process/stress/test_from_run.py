"""`--from RUN`: the launch, the shell and the requests of an earlier run."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml

from ascend_cli.base.errors import UsageError
from ascend_cli.client.replay import batch_workload
from ascend_cli.client.script import request_script
from ascend_cli.client.traffic import read_traffic
from ascend_cli.hardware.host import Host
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.stored import restore, save_planned
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.run_folder import read_run
from testkit.cli import ascend
from testkit.fake_server import fake_server
from testkit.paths import ROOT
from testkit.stand_in_worker import StandInWorker


@pytest.fixture
def run(tmp_path, config_model):
    """The folder of a `serve` that hung. Its script and its shell are gone."""
    place, folder = tmp_path / "place", tmp_path / "run"
    shutil.copytree(config_model, place / "model")
    (folder / "ranks").mkdir(parents=True)
    (place / "start.sh").write_text(
        "export HCCL_BUFFSIZE=77\nvllm serve ./model --port 8123 --max-num-seqs 5\n"
    )
    environ = {**Host.current().environ, "TASK_QUEUE_ENABLE": "0", "VLLM_API_KEY": "hush-hush"}
    options = LaunchOptions(recipe="start.sh", soc="910b3", engine="0.23.0").keeping("full")
    save_planned(plan_launch(options, Host(environ, cwd=place), dry_run=True), folder)
    (place / "start.sh").unlink()
    worker = StandInWorker(folder / "ranks")
    worker.serve("a", range(50))
    worker.add("b", range(20))
    worker.step()
    worker.add("c", range(30), temperature=0.7, min_p=0.1)
    worker.stall()
    (folder / "result.json").write_text(json.dumps({"verdict": "hang", "findings": [3]}))
    return folder


def test_a_new_shell_plans_the_same_launch_with_typed_options_over_it(run):
    shell = {"VLLM_API_KEY": "new-key", "HCCL_ALGO": "ring"}
    plan = ascend("serve", "--from", run, "--dry-run", "--json", "--", "--seed", "3", env=shell).json
    line = " ".join(plan["argv"])
    assert all(words in line for words in ("place/model ", "--port 8123", "--max-num-seqs 5", "--seed 3"))
    assert (plan["model"], plan["env"]["HCCL_BUFFSIZE"]) == ("./model", "77")
    assert (plan["inherited_env"]["TASK_QUEUE_ENABLE"], "HCCL_ALGO" in plan["inherited_env"]) == ("0", False)
    assert "ASCEND_CLI_KEEP_REQUESTS" not in plan["env"]
    recipe = yaml.safe_load(ascend("recipes", "--from", run).stdout)
    assert {"HCCL_BUFFSIZE": "77", "TASK_QUEUE_ENABLE": "0"}.items() <= recipe["env"].items()
    assert not any(b"hush-hush" in path.read_bytes() for path in run.glob("launch.*"))


def test_only_serve_takes_the_address_of_a_recipe_that_names_one(run):
    stated = yaml.safe_load((run / "launch.yaml").read_text())
    stated["flags"] |= {"host": "0.0.0.0", "port": 8123}
    (run / "launch.yaml").write_text(yaml.safe_dump(stated))
    options, _ = restore(LaunchOptions(from_run=str(run)), agreed=True)
    launch = plan_launch(options, dry_run=True)
    assert (launch.host, launch.port != 8123) == ("127.0.0.1", True)
    options, _ = restore(LaunchOptions(from_run=str(run), engine_args=("--port", "8124")), agreed=True)
    assert plan_launch(options, dry_run=True).port == 8124


def test_a_server_that_had_a_key_is_not_started_without_one(run):
    done = ascend("serve", "--from", run, "--dry-run")
    assert (done.status, "would let anyone in" in done.stderr) == (2, True)


def test_a_bisects_folder_gives_the_launch_that_failed_and_points_to_the_cure(run, tmp_path, capsys):
    search = tmp_path / "search"
    shutil.copytree(run, search / "trials/01")
    shutil.copy(run / "launch.yaml", search / "recipe.yaml")
    options, _ = restore(LaunchOptions(from_run=str(search)), agreed=True)
    assert options.recipe == str(search / "trials/01/launch.yaml")
    assert f"For its cure, add --recipe {search / 'recipe.yaml'}" in capsys.readouterr().err
    restore(LaunchOptions(from_run=str(search), recipe=str(search / "recipe.yaml")), agreed=True)
    assert "For its cure" not in capsys.readouterr().err


def test_a_changed_folder_is_shown_and_not_run_unasked(run):
    stored = json.loads((run / "launch.json").read_text())
    stored["inherited_env"]["LD_PRELOAD"] = "theirs.so"
    (run / "launch.json").write_text(json.dumps(stored))
    done = ascend("stress", "--from", run)
    assert (done.status, "LD_PRELOAD=theirs.so" in done.stderr, "--yes" in done.stderr) == (2, True, True)


def test_a_replay_that_passes_points_to_full(run):
    with fake_server() as server:
        result = ascend("stress", "--from", run, "--url", server.url, "--json").json
    assert [len(body["prompt"]) for body in server.bodies] == [50, 20, 30]
    assert server.bodies[0]["prompt"][:16] == server.bodies[2]["prompt"][:16]
    assert (result["verdict"], "--keep-requests full" in result["notes"][-1]) == ("pass", True)


@pytest.mark.parametrize(("freeze_on", "status"), [(None, 0), ("sampled", 1)])
def test_the_script_sends_the_same_requests_with_python_alone(run, freeze_on, status):
    requests = batch_workload(read_traffic(run / "ranks")).waves[0].requests
    with fake_server(freeze_on=freeze_on) as server:
        argv = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            request_script(requests),
            server.url,
            "0.5" if status else "60",
        ]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.returncode, "request 2: FAILED" in done.stdout) == (status, bool(status)), done.stderr
    assert server.bodies == [{"model": "fake", "stream": True, **request.payload} for request in requests]


@pytest.mark.parametrize("name", ["stress-hang", "bisect-engine"])
def test_a_released_run_is_read(tmp_path, name):
    with tarfile.open(ROOT / f"tests/golden/data/runs/{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    record = read_run(tmp_path)
    assert (record.failure.verdict, record.suspects[0]) == (Verdict.HANG, "aten::exponential_")
    assert record.launch.options.faults[0].startswith("hang=aten::exponential_")
    assert "sampled" in record.batch.waves[0].requests[0].kinds


def test_what_is_no_run_gets_a_message(run, tmp_path):
    (run / "requests.json").write_text('{"version": 9}')
    messages = {tmp_path / "absent": "not a run's folder", tmp_path: "neither a launch", run: "version 9"}
    for folder, message in messages.items():
        with pytest.raises(UsageError, match=message):
            read_run(folder)
