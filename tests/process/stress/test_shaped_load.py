"""The shapes, against servers that serve them, refuse them and die of them."""

from dataclasses import replace

import pytest

from ascend_cli.client.http import Server
from ascend_cli.client.workload import Workload, load_workload, save_workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from testkit.fake_server import fake_server

ROUND = Workload(idle=0.01, peak=2, without=("long_output",))


def run(workload=ROUND, stall_timeout=None, **behaviour):
    with fake_server(**behaviour) as server:
        return run_once(Attached(Server.at(server.url)), Load(workload), Timeouts(stall_timeout)), server


def test_the_server_shows_its_adapters_ranks_and_draft():
    outcome, server = run(adapters=("sql", "law"), second_engine="idle", speculation=(2, 4, 8), context=16384)
    assert (outcome.verdict, outcome.uncovered_kinds) == (Verdict.PASS, ["long_output"])
    assert {body["model"] for body in server.bodies} == {"fake", "sql", "law"}
    assert set(server.ranks) == {0, 1}
    assert outcome.workload.shape.draft_tokens == 3


@pytest.mark.parametrize(
    ("vllm", "status"), [(True, 400), (True, "event"), (False, 400), (False, 500), (False, 501)]
)
def test_a_refused_shape_is_tried_once_and_skipped(vllm, status):
    outcome, _ = run(vllm=vllm, refuses={"image_url": status, "logit_bias": status})
    assert (outcome.verdict, outcome.stats.failed, outcome.stats.refused) == (Verdict.PASS, 0, 2)
    assert list(outcome.refused_kinds) == ["logit_bias", "image"]
    assert "skipped" in outcome.notes[0]


def test_an_internal_error_of_vllm_is_not_skipped():
    outcome, _ = run(refuses={"logit_bias": 500})
    assert (outcome.verdict, outcome.suspect_kinds) == (Verdict.ERRORS, ["logit_bias"])


@pytest.mark.parametrize("vllm", [True, False])
def test_a_shape_that_kills_the_server_is_blamed(vllm):
    outcome, _ = run(replace(ROUND, only=("stop", "json_schema")), vllm=vllm, engine_dies_on="json_schema")
    assert outcome.verdict is Verdict.CRASH
    assert "json_schema" in outcome.suspect_kinds
    assert not outcome.refused_kinds


@pytest.mark.parametrize("pace", [{}, {"concurrency": 2}])
def test_a_load_of_only_a_refused_shape_ends_without_a_verdict(pace):
    outcome, _ = run(Workload(only=("image",), duration=60, **pace), refuses={"image_url": 400})
    assert (outcome.verdict, list(outcome.refused_kinds), outcome.passed_waves) == (None, ["image"], ())


@pytest.mark.parametrize("choice", [0, 1])
def test_each_of_several_choices_must_finish(choice):
    outcome, _ = run(Workload(only=("several_choices",), requests=1), cut_choice=choice)
    assert outcome.failure.cause == "cut_short"


@pytest.mark.parametrize(
    ("kind", "fault", "model", "ranks"),
    [("one_rank", {"second_engine": "frozen"}, "fake", [1]), ("adapter", {"freeze_after": 3}, "sql", [])],
)
def test_a_failure_is_replayed_on_its_rank_and_adapter(kind, fault, model, ranks, tmp_path):
    outcome, _ = run(Workload(only=(kind,)), 1, adapters=("sql",), **fault)
    assert outcome.verdict is Verdict.HANG
    save_workload(outcome.workload.replaying([r.request for r in outcome.involved]), tmp_path / "f.json")
    replayed, server = run(load_workload(tmp_path / "f.json"), adapters=("sql",), second_engine="idle")
    assert replayed.verdict is Verdict.PASS
    assert ([body["model"] for body in server.bodies], server.ranks) == ([model], ranks)
