"""`ascend serve --heal` on the path that hardware takes, where no switch can help."""

import json

import pytest

from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.heal.causes import outside_cause
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from testkit.cli import ascend
from testkit.npu_smi import install_npu_smi
from testkit.server import await_ready, crash, started


@pytest.fixture
def env(env, tmp_path):
    return env | {"XDG_STATE_HOME": str(tmp_path / "state")}


def test_a_bad_card_is_named_and_the_launch_is_not_changed(env, config_model, tmp_path):
    events = tmp_path / "events"
    options = ("--heal", "--heal-attempts", 1, "--on-failure", f"cat >> {events}")
    with started(config_model, *options, env=env) as start:
        server = await_ready(*start)
        install_npu_smi(tmp_path, "A2", health="Critical")
        crash(server)
        crash(await_ready(*start))
        assert server.process.wait(60) == 1
        first, second = (json.loads(path.read_text()) for path in sorted(server.folder.rglob("launch.json")))
    assert first["argv"] == second["argv"]
    last = json.loads(events.read_text().splitlines()[-1])
    assert (last["event"], last["workarounds"]) == ("gave_up", [])
    assert last["message"].startswith("A card is faulty. npu-smi reports NPU 0 chip 0: Critical.")


@pytest.mark.parametrize(("visible", "is_faulty"), [("0", True), ("1", False)])
def test_only_the_launchs_own_cards_can_be_at_fault(env, config_model, tmp_path, visible, is_faulty):
    install_npu_smi(tmp_path, "A2", cards=2)
    launch = draft_launch(LaunchOptions(str(config_model), env={VISIBLE_DEVICES: visible}), Host(env))
    install_npu_smi(tmp_path, "A2", cards=2, health="Critical")
    outcome = Outcome(Failure(Verdict.HANG, "no_progress", ""))
    assert bool(outside_cause(outcome, Engine(launch, tmp_path))) == is_faulty


@pytest.mark.slow
def test_a_start_that_no_switch_can_mend_is_not_repeated(env, config_model):
    done = ascend("serve", config_model, "--heal", "--port", 0, env=env | {"STAND_IN_START": "fail"})
    assert (done.status, "Healing gives up." in done.stderr, "Restarting" in done.stderr) == (1, True, False)
    [launch] = ascend("workarounds", "--json", env=env).json["launches"]
    assert ascend("workarounds", "--clear", "nothing", env=env).status == 2
    assert ascend("workarounds", "--clear", launch["id"], "--json", env=env).json["launches"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--heal-never", "graphs"), "without --heal"),
        (("--heal", "--heal-never", "speculaton"), "Did you mean speculation?"),
        (("--heal", "--heal-attempts", 0), "--heal-attempts"),
    ],
)
def test_bad_options_are_refused(env, config_model, options, said):
    done = ascend("serve", config_model, *options, env=env)
    assert (done.status, said in done.stderr) == (2, True)
