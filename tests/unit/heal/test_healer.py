"""What healing decides after each failure, and what it keeps."""

import errno
import json
from dataclasses import replace
from pathlib import Path

import pytest

from ascend_cli.base import folders
from ascend_cli.bisect.clues import Clues
from ascend_cli.bisect.switches import setting_changes
from ascend_cli.heal.causes import outside_cause
from ascend_cli.heal.check import StartCheck
from ascend_cli.heal.healer import Healer
from ascend_cli.heal.learnt import FILE, LearntStore, all_learnt, confirm
from ascend_cli.heal.options import HealOptions
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.logs.explain import explain
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Phase, Verdict
from ascend_cli.serve import GiveUp
from testkit.paths import ROOT

HANG = Failure(Verdict.HANG, "no_progress", "")
WRONG = Failure(Verdict.GARBLED, "wrong_output", "")
SWIGLU, NORM = "npu::npu_swiglu", "npu::npu_rms_norm"
IN_REPLAY = StartCheck(Outcome(HANG), in_replay=True)
PASSED = StartCheck(replayed=3, compared=True)
DRAFTS = ("--speculative-config", '{"method":"ngram","num_speculative_tokens":3}')


def stalled(*operators):
    return Clues(Verdict.HANG, on_device=True, recorded=operators, certain=len(operators) == 1)


@pytest.fixture
def planned(config_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def plan(*flags, **options):
        chosen = {"soc": "910b3", "engine": "0.23.0", "graph_mode": "full_decode_only"} | options
        return plan_launch(
            LaunchOptions(str(config_model), engine_args=flags, **chosen), port=1, dry_run=True
        )

    return plan


def healer_of(launch, **options):
    return Healer(launch, HealOptions(True, **options), LearntStore(launch).load())


def names(healer):
    return [switch.name for switch in healer.switches]


def attempts(healer, clues):
    """The switches of each attempt at a failure that nothing cures."""
    tried, check = [], None
    while True:
        try:
            healer.after_failure(HANG, "run", clues, check)
        except GiveUp:
            return tried
        tried.append(healer.switches)
        check = IN_REPLAY


def test_it_widens_to_the_safest_launch_and_then_gives_up_with_nothing_kept(planned):
    healer = healer_of(planned(*DRAFTS), attempts=3)
    first, second, last = ({switch.name for switch in tried} for tried in attempts(healer, stalled(SWIGLU)))
    assert first == {SWIGLU}
    assert ("speculation" in second, SWIGLU in second) == (True, False)
    assert {SWIGLU, "speculation", "graph_mode=none", "async_scheduling", "TASK_QUEUE_ENABLE"} <= last
    assert (names(healer), healer.learnt.outage) == ([], None)


def test_no_attempt_alters_what_is_served_or_brings_what_is_forbidden(planned):
    flags = (*DRAFTS, "--enable-sleep-mode", "--additional-config", '{"enable_sparse_sfa_c8":true}')
    launch = planned(*flags, env={"VLLM_BATCH_INVARIANT": "1"})
    tried = attempts(healer_of(launch, never=("speculation", "graphs", "npu_swiglu")), stalled(SWIGLU, NORM))
    used = {name for switches in tried for s in switches for name in (s.name, *s.implies)}
    assert NORM in used
    barred = ("speculation", "graph_mode", SWIGLU, "sleep_mode", "enable_sparse", "VLLM_BATCH")
    assert not [name for name in used if name.startswith(barred)]


def test_a_second_fault_keeps_the_first_workaround_and_the_same_fault_drops_it(planned):
    healer = healer_of(planned())
    healer.after_failure(HANG, "run", stalled(SWIGLU), None)
    healer.after_failure(HANG, "attempt", stalled(NORM), IN_REPLAY)
    assert names(healer) == [SWIGLU, NORM]
    assert "not seen to fail" not in healer.after_check(PASSED)
    healer.after_failure(HANG, "later", stalled(NORM), None)
    assert (SWIGLU in names(healer), NORM in names(healer)) == (True, False)


def test_a_switch_that_gives_wrong_output_is_not_even_in_the_safest_launch(planned):
    healer = healer_of(planned(), attempts=2)
    healer.after_failure(HANG, "run", stalled(SWIGLU), None)
    healer.after_failure(WRONG, "attempt", Clues(Verdict.GARBLED), StartCheck(Outcome(WRONG)))
    assert ("graph_mode=none" in names(healer), SWIGLU in names(healer)) == (True, False)


def test_a_failure_without_a_clue_changes_nothing_until_it_comes_back(planned):
    healer, killed = healer_of(planned()), Failure(Verdict.CRASH, "exited", "")
    healer.after_failure(killed, "run", Clues(Verdict.CRASH), None)
    assert (names(healer), "is not cured" in healer.after_check(PASSED)) == ([], True)
    healer.after_failure(killed, "again", Clues(Verdict.CRASH), None)
    assert names(healer)


def test_failures_that_no_replay_provokes_count_towards_the_limit_unless_they_are_far_apart(planned):
    healer = healer_of(planned(), attempts=2)
    for failure in (HANG, HANG, replace(HANG, after=700), HANG):
        healer.after_failure(failure, "run", stalled(SWIGLU), None)
        assert healer.after_check(PASSED)
    # By now even the safest launch has let it through, so the service has its own launch back.
    assert names(healer) == []
    with pytest.raises(GiveUp, match="limit of 2 restarts"):
        healer.after_failure(HANG, "run", stalled(SWIGLU), None)


def test_an_outside_cause_is_named_and_changes_nothing(planned):
    healer = healer_of(planned())
    assert "The disk is full." in healer.after_failure(
        HANG, "run", stalled(SWIGLU), None, "The disk is full."
    )
    assert (names(healer), healer.after_check(PASSED)) == ([], None)
    with pytest.raises(GiveUp, match="The disk is full"):
        healer.after_failure(
            replace(HANG, stage=Phase.STARTUP), "run", Clues(), IN_REPLAY, "The disk is full."
        )


@pytest.mark.parametrize(
    ("log", "is_outside"),
    [
        ("libatb_missing", True),
        ("vllm_module_missing", True),
        ("kernels_for_wrong_soc", True),
        ("device_busy_507899", True),
        ("aicore_exception_507015", False),
        ("graph_replay_507011", False),
        ("stream_sync_timeout_507046", False),
        ("triton_on_310p", False),
    ],
)
def test_a_log_tells_a_broken_install_from_a_fault_of_the_engine(planned, tmp_path, log, is_outside):
    findings = tuple(explain(Path(ROOT, "tests/cases/doctor/logs", f"{log}.log")))
    outcome = Outcome(Failure(Verdict.CRASH, "exited", ""), evidence=Evidence(findings=findings))
    assert bool(outside_cause(outcome, Engine(planned(soc=None, virtual="910b3"), tmp_path))) == is_outside


def test_a_full_disk_is_an_outside_cause(planned, tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(folders.tempfile, "TemporaryFile", full)
    assert outside_cause(Outcome(HANG), Engine(planned(), tmp_path)).startswith("The disk is full.")


def learn(launch, clues):
    healer, store = healer_of(launch), LearntStore(launch)
    healer.after_failure(HANG, "run", clues, None)
    store.save(healer.learnt, healer.launch())
    return healer, store


@pytest.mark.parametrize("change", [{"soc": "910b4"}, {"engine": "0.35.0rc1"}, {"graph_mode": "piecewise"}])
def test_what_was_learnt_holds_for_the_same_launch_release_and_chip_only(planned, change):
    learn(planned(), stalled(SWIGLU))
    assert healer_of(planned()).launch().fallbacks == {SWIGLU: "torch"}
    assert names(healer_of(planned(), never=(SWIGLU,))) == []
    assert (names(healer_of(planned(**change))), list(all_learnt())) == ([], [])


def test_a_stored_setting_is_taken_by_its_name_and_a_damaged_file_is_passed_over(planned):
    _, store = learn(planned(*DRAFTS), replace(stalled(), kinds=("speculation",)))
    stored = json.loads((store.folder / FILE).read_text())
    stored["workarounds"][0]["switch"]["value"] = json.dumps({"flags": {"dtype": "half"}, "env": {}})
    (store.folder / FILE).write_text(json.dumps(stored))
    assert setting_changes(healer_of(planned(*DRAFTS)).switches[0]) == ({"speculative-config": None}, {})
    (store.folder / FILE).write_text(json.dumps(stored)[:200])
    assert names(healer_of(planned(*DRAFTS))) == []


def test_only_the_cure_of_its_own_failure_confirms_a_workaround_and_a_running_server_keeps_that(planned):
    healer, store = learn(planned(), stalled(SWIGLU))
    assert confirm("other", [SWIGLU], Path("b")) == confirm("run", [SWIGLU, NORM], Path("b")) == []
    assert confirm("run", [SWIGLU], Path("b")) == [SWIGLU]
    assert store.save(healer.learnt, healer.launch()).workarounds[0].status == "confirmed"
