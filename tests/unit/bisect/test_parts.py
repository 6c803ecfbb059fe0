import json
from dataclasses import replace

import pytest

from ascend_cli.accuracy.checks import CheckResults, at_most
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.base.findings import error
from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.journal import new_journal, reopened_journal
from ascend_cli.bisect.outputs import is_another_fault
from ascend_cli.bisect.repro_load import loads
from ascend_cli.bisect.subject import ineffective_operators, signature_of
from ascend_cli.bisect.switches import (
    FailingLaunch,
    operator_switches,
    setting_changes,
    setting_switches,
    stall_scale,
    still_on,
    with_settings,
)
from ascend_cli.bisect.trials import (
    Purpose,
    SearchConfig,
    Switch,
    Trial,
    TrialDetails,
    TrialResult,
    TrialSpec,
)
from ascend_cli.client.request import Request
from ascend_cli.client.workload import Workload
from ascend_cli.hardware.detect import wait_until_free
from ascend_cli.hardware.inventory import Chip, Inventory, memory_in_use
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.operators import TierOptions, resolve
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Phase, Verdict
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier
from ascend_runtime.reports import Report
from testkit.bisect_world import hangs_unless, solve
from testkit.bisect_world import operators as made_up

LOG = "Asynchronous scheduling is enabled.\nspeculative_config=None, enable_prefix_caching=False"


def planned(model, soc="910b3", engine="0.23.0", **options):
    return plan_launch(LaunchOptions(str(model), soc=soc, engine=engine, **options), dry_run=True)


def offered(launch, log=LOG):
    return {switch.name: switch for switch in setting_switches(launch, log)}


def test_only_settings_that_are_on_are_switches(config_model):
    env = {"HCCL_OP_EXPANSION_MODE": "AIV", "MY_KNOB": "1", "HF_TOKEN": "abcdefgh", "HF_HOME": "/x"}
    names = set(offered(planned(config_model, env=env)))
    assert {
        "HCCL_OP_EXPANSION_MODE",
        "MY_KNOB",
        "async_scheduling",
        "fuse_norm_quant",
        "weight_nz_mode",
    } <= names
    assert not names & {
        "HF_TOKEN",
        "HF_HOME",
        "prefix_caching",
        "speculation",
        "enable_mlapo",
        "enable_kv_nz",
    }
    assert not {"fuse_norm_quant", "weight_nz_mode"} & set(
        offered(planned(config_model, "310p3", graph_mode="none"))
    )


def test_a_setting_is_switched_as_its_release_reads_it(config_model):
    old, new = (offered(planned(config_model, engine=engine)) for engine in ("0.18.0rc1", "0.23.0"))
    assert setting_changes(old["VLLM_ASCEND_ENABLE_NZ"]) == ({}, {"VLLM_ASCEND_ENABLE_NZ": "0"})
    assert setting_changes(new["weight_nz_mode"]) == ({"additional-config": {"weight_nz_mode": 0}}, {})


@pytest.mark.parametrize("engine", ["0.18.0rc1", "0.23.0", "0.35.0rc1"])
def test_with_all_settings_switched_the_launch_is_valid_and_none_is_left(config_model, engine):
    speculation = '{"method":"ngram","num_speculative_tokens":2,"prompt_lookup_max":3}'
    flags = ("--speculative-config", speculation, "--enable-prefix-caching", "--additional-config")
    launch = planned(
        config_model, engine=engine, engine_args=(*flags, '{"multistream_overlap_shared_expert":true}')
    )
    switches = offered(launch, "")
    assert {"speculation", "prefix_caching", "multistream_overlap_shared_expert"} <= set(switches)
    after = plan_launch(with_settings(launch.options, switches.values()), dry_run=True)
    assert offered(after, "") == {}
    assert lookup(after.flags, "additional-config.ascend_compilation_config.fuse_norm_quant") is False
    assert list(still_on(switches.values(), after, "enable_prefix_caching=True")) == ["prefix_caching"]


def test_a_fallback_knows_the_graph_mode_that_it_needs():
    mode = GraphMode.FULL_DECODE_ONLY
    base = FailingLaunch(mode, lambda more: resolve(None, None, mode, TierOptions(None, more, False)))
    tiers = {"npu::npu_swiglu": (Tier.TORCH, Tier.HOST), "aten::mm": (Tier.HOST,), "aten::sort": (Tier.HOST,)}
    calls = dict.fromkeys([*tiers, "c10d::allreduce_"], 1)
    graphs = {"0": ("npu::npu_swiglu", "aten::mm")}
    report = Report(
        "h",
        1,
        "",
        0,
        stage="ready",
        graphs_captured=1,
        calls=calls,
        tiers=tiers,
        graphs=graphs,
        last_calls=calls,
    )
    switches = {switch.name: switch for switch in operator_switches(base, [report], ())}
    assert {name: switch.implies[-1:] for name, switch in switches.items()} == {
        "aten::mm": ("graph_mode=none",),
        "aten::mm=sync": ("graph_mode=none",),
        "aten::sort": (),
        "aten::sort=sync": (),
        "npu::npu_swiglu": (),
        "npu::npu_swiglu=sync": ("graph_mode=none",),
    }
    cheap, heavy = ([switches[name]] for name in ("npu::npu_swiglu", "aten::mm"))
    assert 1 == stall_scale([]) < stall_scale(cheap, 2**34) < stall_scale(heavy, 2**34)


def test_an_operator_that_ran_unswitched_on_one_rank_did_not_take_effect():
    spec = TrialSpec(Purpose.SEARCH, (Switch("aten::mm"), Switch("aten::sort"), Switch("aten::idle")))
    both = {"aten::mm": Tier.HOST, "aten::sort": Tier.HOST}
    reports = [
        Report("h", 1, "", 0, calls=dict.fromkeys(both, 1), switched=both),
        Report("h", 2, "", 1, calls=dict.fromkeys(both, 1), switched={"aten::sort": Tier.HOST}),
    ]
    assert ineffective_operators(spec, reports, passed=False) == {"aten::mm": "It ran as before on rank 1."}


def failed(*switches, purpose=Purpose.SEARCH, **details):
    result = TrialResult("hang", round=1, details=TrialDetails(**details), suspects=(("aten::mm",),))
    return Trial(TrialSpec(purpose, tuple(map(Switch, switches))), result)


def test_the_short_load_is_used_only_while_it_provokes_every_failure():
    short = Workload().replaying([Request.of("one", {"prompt": "x"})])
    history = [failed(purpose=Purpose.REPRODUCE, part="whole", sent=9, shorts=[short])]

    def sent(purpose):
        return [
            (load.part, load.workload.requests)
            for load in loads(TrialSpec(purpose, (), 2), history, Workload())
        ]

    assert sent(Purpose.SEARCH) == [("short 0", 1), ("round", 9), ("round", 9)]
    history.append(failed("a", part="short 0"))
    assert sent(Purpose.SEARCH) == [("short 0", 1), ("short 0", 1)]
    assert sent(Purpose.CONFIRM) == [("short 0", 1), ("round", 9), ("round", 9), ("whole", None)]
    history.append(failed("b", part="whole", sent=40))
    assert sent(Purpose.SEARCH) == [("short 0", 1), ("round", 40), ("round", 40)]


@pytest.mark.parametrize(
    ("failure", "suspects", "signature"),
    [
        (Failure(Verdict.CRASH, "stream-sync-timeout", ""), [], "hang"),
        (Failure(Verdict.CRASH, "out-of-memory", ""), ["aten::mm"], "crash (out-of-memory)"),
        (Failure(Verdict.HANG, "", "", Phase.STARTUP), ["aten::mm"], "hang"),
        (Failure(Verdict.HANG, "", "", Phase.STARTUP), ["aten::sort"], "hang at start-up"),
    ],
)
def test_which_failures_are_the_first_one_again(failure, suspects, signature):
    diagnosis = replace(error(failure.cause, "", ""), timeout=failure.cause == "stream-sync-timeout")
    outcome = Outcome(failure, evidence=Evidence(findings=(diagnosis,)))
    assert signature_of(outcome, suspects, [failed()]) == signature


def test_a_timeout_is_known_by_its_finding_and_not_by_its_name():
    outcome = Outcome(Failure(Verdict.CRASH, "timeout-flag-misspelt", ""))
    assert signature_of(outcome, [], [failed()]) == "crash (timeout-flag-misspelt)"


def test_the_next_trial_waits_for_the_memory():
    def chips(used):
        return Inventory(chips=(Chip(0, memory_used_mb=used, memory_total_mb=64000),))

    idle, slept = memory_in_use(chips(3400).chips), []
    readings = iter([chips(60000), Inventory(), chips(9000), chips(3450)])
    wait_until_free(idle, readings.__next__, print, slept.append, lambda: sum(slept))
    assert len(slept) == 3
    with pytest.raises(CannotTell, match="still holds 56600 MB"):
        wait_until_free(idle, lambda: chips(60000), print, slept.append, lambda: sum(slept))


@pytest.fixture
def journalled(tmp_path):
    job = BisectJob(LaunchOptions("m", env={"A": None}), SearchConfig(), Workload(seed=3))
    _, trials = solve(made_up(4), hangs_unless({"op2"}))
    with new_journal(tmp_path, job) as journal:
        for trial in trials:
            journal.add(trial)
        with pytest.raises(UsageError, match="still running"), reopened_journal(tmp_path):
            pass
    return tmp_path / "journal.jsonl", job, trials


def test_a_journal_cut_at_any_byte_keeps_every_whole_trial(journalled):
    path, job, trials = journalled
    whole = path.read_bytes()
    for size in [*range(whole.index(b"\n"), len(whole), 61), len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:size])
        kept = whole[: size + 1].count(b"\n") - 1
        with reopened_journal(path.parent) as journal:
            assert (journal.job, journal.trials) == (job, trials[:kept])
            for trial in trials[kept:]:
                journal.add(trial)
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda lines: [], "Line 1"),
        (lambda lines: [json.dumps({"version": 9})], "version 9"),
        (lambda lines: [lines[0].replace('"confidence": 0.95', '"confidence": null'), *lines[1:]], "Line 1"),
        (lambda lines: [lines[0].replace('"confidence": 0.95', '"confidence": NaN'), *lines[1:]], "Line 1"),
        (lambda lines: [*lines[:2], "[1]", *lines[3:]], "Line 3"),
        (lambda lines: [*lines[:2], *lines[3:]], "Line 3"),
    ],
)
def test_a_damaged_journal_is_refused_and_left_as_it_is(journalled, change, said):
    path = journalled[0]
    path.write_text(text := "".join(f"{line}\n" for line in change(path.read_text().splitlines())))
    with pytest.raises(UsageError, match=said), reopened_journal(path.parent):
        pass
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("first", "now", "expected"),
    [
        (("reference", "seed"), ("seed", "sampling"), True),
        (("reference",), ("seed", "decode"), False),
        (("reference",), (), False),
        (("sampling",), ("seed",), False),
    ],
)
def test_the_samplers_checks_are_another_fault_only_in_a_search_for_wrong_logits(first, now, expected):
    result = TrialResult("wrong_output", details=TrialDetails(failed_checks=first))
    checks = CheckResults(others=[at_most(f"{group}.check", 1, 0) for group in now])
    assert is_another_fault(checks, [Trial(TrialSpec(Purpose.REPRODUCE), result)]) is expected
    assert not is_another_fault(checks, [])
