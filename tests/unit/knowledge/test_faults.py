"""One entry for a known fault, read by the planner and by the doctor."""

import json
import runpy
import shlex

import pytest
from packaging.specifiers import SpecifierSet

from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.switches import setting_changes, setting_switches
from ascend_cli.doctor.files import examine_files
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.faults import KnownFault, bundled_faults, faults_for
from ascend_cli.knowledge.load import Language
from ascend_cli.launch.operators import TierOptions, resolve
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier
from testkit.npu_smi import table
from testkit.paths import ROOT

NO_TRITON = "bishengir-compile: Cannot find option named 'Ascend310P3'!\n"
SIGNATURE = "TypeError: rejection_sample() got an unexpected keyword argument 'synthetic_mode'\n"
OWN = """\
version: 1
faults:
- id: our-swiglu
  aliases: [ticket-12]
  families: [A2]
  releases: ">=0.23"
  workaround:
    fallbacks: {"npu::npu_swiglu": torch}
    graph_modes: {full: piecewise}
    env: {HCCL_BUFFSIZE: 512}
    flags: {max_num_seqs: 8, additional-config.weight_nz_mode: 0}
  signatures:
  - match: swiglu went wrong
  source: our runbook
  en: {title: SwiGLU overflows}
  zh: {title: SwiGLU 溢出}
"""
FLAGS = {"max-num-seqs": 8, "additional-config": {"weight_nz_mode": 0}}


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Put a knowledge file into the user's folder."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "ascend/doctor").mkdir(parents=True)
    return (tmp_path / "ascend/doctor/ours.yaml").write_text


@pytest.fixture
def findings_in(tmp_path):
    def findings_in(text, language=Language.EN):
        (tmp_path / "input.txt").write_text(text)
        return examine_files([str(tmp_path / "input.txt")], knowledge_base.load(language)).findings

    return findings_in


def planned(family=Family.A2, release="0.23.0", **choices):
    return resolve(family, release, GraphMode.FULL, TierOptions(**choices))


def test_the_planner_and_the_doctor_read_the_same_faults(knowledge):
    assert bundled_faults() == knowledge.faults
    assert all(entry.zh for entry in knowledge.fault_entries.values())


def test_the_faults_apply_to_the_versions_that_they_always_did():
    ranges = {
        "310p-sampling-hang": ("<0.18.0.dev0", ">=0.18.0.dev0,<=0.18.0rc1", ">=0.31.dev0"),
        "310p-no-triton": (">=0.19.dev0,<0.23.dev0",),
        "310p-rejection-sampler-noise": (">=0.18.0,<0.23.dev0",),
        "rejection-sample-signature": ("<0.20.2.dev0",),
        "310p-full-graphs": (">=0",),
        "310p-ngram-graphs": (">=0.20.dev0",),
    }
    suffixes = ("", "rc1", "rc1+local", "rc2.dev5", ".dev0", ".dev3", ".post1")
    for version in (f"0.{a}.{b}{c}" for a in range(16, 37) for b in range(3) for c in suffixes):
        expected = {
            name
            for name, either in ranges.items()
            if any(SpecifierSet(versions).contains(version, prereleases=True) for versions in either)
        }
        found = {fault.id for fault in faults_for(Family.P310, version, "0.20.0rc1", "ngram")}
        assert found & ranges.keys() == expected, version


@pytest.mark.parametrize("language", Language)
@pytest.mark.parametrize(
    ("log", "old_id", "fault", "option"),
    [
        (NO_TRITON, "triton-on-310p", "310p-no-triton", "--fallback 'triton::*=torch'"),
        (SIGNATURE, "vllm-version-mismatch", "rejection-sample-signature", "sampler::rejection_sample=torch"),
    ],
)
def test_the_fix_for_a_log_names_the_workaround(findings_in, language, log, old_id, fault, option):
    first = findings_in(log, language)[0]
    assert (first.id, first.aliases[0]) == (old_id, fault)
    assert option in first.fix


def test_the_printed_fallbacks_give_the_plan_of_the_workaround():
    for fault in faults_for(Family.P310, "0.19.1rc1"):
        if fault.fallbacks:
            typed = tuple(shlex.split(fault.options)[1::2])
            plan = planned(Family.P310, "0.19.1rc1", fallbacks=typed, workarounds=False).plan
            assert plan.fallbacks.items() <= planned(Family.P310, "0.19.1rc1").plan.fallbacks.items()
            assert plan.fallbacks


def test_each_id_of_a_fault_has_the_others_as_aliases(knowledge):
    ids = {"310p-no-triton", "triton-on-310p", "compiler-has-no-310p"}
    ids |= {"triton-ascend-on-310p", "triton-installed-on-310p"}
    assert all(set(knowledge.aliases(name)) == ids - {name} for name in ids)


def test_one_entry_in_a_file_reaches_the_planner(add):
    add(OWN)
    result = planned()
    assert (result.plan.tier_of("npu::npu_swiglu"), result.graph_mode) == (Tier.TORCH, GraphMode.PIECEWISE)
    assert (result.env, result.flags) == ({"HCCL_BUFFSIZE": "512"}, FLAGS)
    assert [(p.id, p.aliases) for p in result.problems] == [("operator-plan", ("our-swiglu", "ticket-12"))]
    assert planned(release="0.22.1rc1").faults == planned(Family.A3).faults == ()
    plain = planned(workarounds=False)
    assert (plain.env, plain.flags, plain.plan.fallbacks) == ({}, {}, {})
    assert [fault.id for fault in plain.faults] == ["our-swiglu"]


def test_the_same_entry_reaches_the_doctor(add, findings_in, tmp_path):
    add(OWN)
    logged = findings_in("RuntimeError: swiglu went wrong\n", Language.ZH)[0]
    assert (logged.id, logged.title, logged.aliases) == ("our-swiglu", "SwiGLU 溢出", ("ticket-12",))
    assert "--env HCCL_BUFFSIZE=512 -- --max_num_seqs 8" in logged.fix
    report = findings_in(f"vLLM Version: 0.23.0\nvLLM Ascend Version: 0.23.0\n{table('A2')}")
    assert ("our-swiglu", "warning") in [(finding.id, finding.severity) for finding in report]
    run = tmp_path / "run"
    run.mkdir()
    (run / "result.json").write_text(json.dumps({"verdict": "hang", "suspects": ["npu::npu_swiglu"]}))
    (run / "launch.json").write_text(json.dumps({"soc": "Ascend910B3", "engine": "0.23.0"}))
    assert examine_files([str(run)], knowledge_base.load(Language.EN)).findings[0].id == "our-swiglu"


def test_the_users_own_values_win(add):
    add(OWN)
    free = planned().yield_to({}, {"additional-config": {"other": 1}})
    assert (free.env, free.flags, free.problems) == (planned().env, FLAGS, planned().problems)
    assert "HCCL_BUFFSIZE" in free.notes[-1]
    own = planned().yield_to({"HCCL_BUFFSIZE": None}, {"additional-config": {"weight_nz_mode": 1}})
    assert (own.env, own.flags) == ({}, {"max-num-seqs": 8})
    assert "HCCL_BUFFSIZE, --additional-config.weight_nz_mode undoes" in own.warnings[-1]
    assert "max-num-seqs" not in planned().yield_to({}, {}, without=["max_num_seqs"]).flags
    assert planned().yield_to({"HCCL_BUFFSIZE": "512"}, {"max-num-seqs": "8"}).problems == planned().problems


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("workaround:", "workarond:", r"ours.yaml.*Did you mean `workaround`"),
        ('">=0.23"', "newest", r"ours.yaml.*releases"),
        ("npu::npu_swiglu", "npu_swiglu", r"ours.yaml.*whole name"),
        ("max_num_seqs: 8", "enforce-eager: true", r"ours.yaml.*graph_modes"),
        ("max_num_seqs: 8", "max_num_seqs: null", r"ours.yaml.*needs a value"),
        ("  - match: swiglu went wrong", "  - match: one text\n  - match: another", r"ours.yaml.*one id"),
        ("faults:", "faults: [", r"ours.yaml.*not valid YAML"),
        ("npu::npu_swiglu", "npu::npu_swigloo", r"our-swiglu.*has no fallback"),
        ("npu::npu_swiglu", "aten::mm", r"our-swiglu.*has no torch tier"),
        ("npu::npu_swiglu", "nothing::*", r"our-swiglu.*matches no operator"),
    ],
)
def test_a_broken_entry_stops_the_plan_with_its_place(add, right, wrong, said):
    add(OWN.replace(right, wrong))
    with pytest.raises(UsageError, match=said):
        planned()


@pytest.mark.parametrize("name", ["310p-no-triton", "triton-installed-on-310p"])
def test_a_users_fault_replaces_ours_by_any_of_its_ids(add, findings_in, name):
    add(f"version: 1\nfaults:\n- {{id: {name}, releases: '<0.1', source: us, en: {{title: Gone}}}}")
    assert not any(op.startswith("triton::") for op in planned(Family.P310, "0.19.1rc1").plan.fallbacks)
    first = findings_in(NO_TRITON)[0]
    assert first.id == "triton-on-310p"
    assert "--fallback" not in first.fix


def test_a_fault_without_a_workaround_is_a_warning(add):
    add("version: 1\nfaults:\n- {id: slow, source: us, en: {title: It is slow}}")
    assert planned().warnings == ("It is slow. No workaround is known.",)


def test_a_users_signature_replaces_one_inside_a_fault(add, findings_in):
    add(
        "version: 1\nsignatures:\n"
        "- {id: triton-on-310p, match: Cannot find option, source: us, en: {title: Ours, fix: Call us.}}"
    )
    first = findings_in(NO_TRITON)[0]
    assert (first.id, first.title, first.fix) == ("triton-on-310p", "Ours", "Call us.")


@pytest.mark.parametrize("name", ["triton-on-310p", "310p-no-triton"])
def test_explains_takes_any_id_of_a_fault(add, findings_in, name):
    add(
        "version: 1\nsignatures:\n"
        f"- {{id: old-image, match: image is old, explains: [{name}], source: us, en: {{title: Old}}}}"
    )
    assert [finding.id for finding in findings_in(f"the image is old\n{NO_TRITON}")] == ["old-image"]


def test_the_manuals_tables_have_a_row_for_each_entry():
    tables = runpy.run_path(str(ROOT / "scripts/knowledge_tables.py"))["TABLES"]
    assert len(tables["faults"]().splitlines()) == 2 + len(bundled_faults())
    assert len(tables["operators"]().splitlines()) == 2 + len(CATALOGUE)


def test_a_users_workaround_reaches_the_launch_and_is_a_switch_without_it(add, config_model):
    add(OWN)

    def launch(*words, **options):
        chosen = LaunchOptions(str(config_model), soc="910b3", engine="0.23.0", engine_args=words, **options)
        return plan_launch(chosen, dry_run=True)

    assert (launch().env["HCCL_BUFFSIZE"], launch().max_num_seqs) == ("512", 8)
    own = launch("--max-num-seqs", "4", env={"HCCL_BUFFSIZE": "200"})
    assert (own.env["HCCL_BUFFSIZE"], own.max_num_seqs) == ("200", 4)
    assert "our-swiglu" not in [switch.name for switch in setting_switches(launch(), "")]
    bare = launch(workarounds=False)
    [switch] = [switch for switch in setting_switches(bare, "") if switch.name == "our-swiglu"]
    assert "HCCL_BUFFSIZE" not in bare.env
    assert setting_changes(switch) == (FLAGS, {"HCCL_BUFFSIZE": "512"})


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("0.18.0rc1", {"aten::exponential_": "host"}),
        ("0.26.0rc1", {}),
        ("0.30.0rc2", {}),
        ("0.35.0rc1", {"sampler::random_sample": "torch"}),
    ],
)
def test_the_sampling_hang_has_the_cure_of_its_release(release, expected):
    assert planned(Family.P310, release).plan.fallbacks == expected
    found = [fault for fault in faults_for(Family.P310, release) if fault.id == "310p-sampling-hang"]
    assert ["aten::exponential_" in fault.operators for fault in found] == [True] * len(expected)


def test_a_fault_may_need_any_method_of_speculation():
    fault = KnownFault("drafts", "Drafts go wrong", "a test", speculation="any")
    assert [fault.applies(None, None, None, method) for method in ("eagle", "ngram", None)] == [
        True,
        True,
        False,
    ]


def test_drafts_get_our_penalties_only_without_triton_and_with_the_v1_runner():
    def applies(family, release, speculation, **host):
        return "draft-penalties" in {
            fault.id for fault in faults_for(family, release, None, speculation, **host)
        }

    assert applies(Family.P310, "0.23.0", "ngram")
    assert applies(Family.P310, "0.30.0rc2", "mtp")
    assert not applies(Family.P310, "0.23.0", None)
    assert not applies(Family.P310, "0.35.0rc1", "mtp")
    assert not applies(Family.A2, "0.23.0", "ngram")
    assert applies(Family.A2, "0.23.0", "ngram", lacks_triton=True)
