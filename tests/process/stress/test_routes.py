"""The load on servers that have other routes than completions."""

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.client.http import Server
from ascend_cli.client.mix import LAST_WAVES
from ascend_cli.client.request import Request
from ascend_cli.client.workload import Workload, load_workload, save_workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from testkit.fake_server import fake_server

ROUND = Workload(idle=0.01, peak=4)
POOLING = ("embeddings", "rerank", "score")


def run(workload=ROUND, stall_timeout=None, **behaviour):
    with fake_server(**behaviour) as server:
        return run_once(Attached(Server.at(server.url)), Load(workload), Timeouts(stall_timeout)), server


@pytest.mark.parametrize("vllm", [True, False])
@pytest.mark.parametrize("routes", [POOLING, ("embeddings",), ("rerank", "score")])
def test_a_pooling_server_gets_a_load_for_its_routes(routes, vllm):
    outcome, _ = run(routes=routes, vllm=vllm, context=512 if vllm else 2048)
    assert (outcome.verdict, outcome.stats.refused, outcome.uncovered_kinds) == (Verdict.PASS, 0, [])
    served = [route.removesuffix("s") for route in routes]
    assert list(outcome.passed_kinds) == [*served, "short", "long", "english", "chinese", "batch"]
    assert set(LAST_WAVES) <= set(outcome.passed_waves)


def test_a_chat_only_server_gets_only_chat():
    outcome, server = run(routes=("chat/completions",))
    assert outcome.verdict is Verdict.PASS
    assert not {"completion", "chat"} & {*outcome.uncovered_kinds, *outcome.refused_kinds}
    assert all("messages" in body for body in server.bodies)


@pytest.mark.parametrize("route", POOLING)
def test_nan_vectors_are_garbled(route):
    assert run(routes=(route,), nan=True)[0].failure.signature == "load:garbled:nan_vectors"


@pytest.mark.parametrize("route", POOLING)
def test_a_hang_of_a_pooling_server_can_be_replayed(route, tmp_path):
    outcome, server = run(stall_timeout=1, routes=(route,), freeze_on="，")
    assert outcome.verdict is Verdict.HANG
    save_workload(outcome.workload.replaying([r.request for r in outcome.involved]), tmp_path / "f.json")
    replayed, again = run(load_workload(tmp_path / "f.json"), routes=(route,))
    assert replayed.verdict is Verdict.PASS
    assert again.bodies
    assert all(body in server.bodies for body in again.bodies)


@pytest.mark.parametrize("route", [*POOLING, "chat/completions"])
def test_own_prompts_go_unchanged_to_the_route_that_the_server_has(route):
    own = Request.of("own", {"prompt": "a\xa0b", "max_tokens": 4}, private=True)
    outcome, _ = run(Workload(prompts=(own,)), routes=(route,))
    assert outcome.verdict is Verdict.PASS
    assert outcome.passed[0].text.endswith("a\xa0b")
    assert outcome.passed[0].private


@pytest.mark.parametrize("choice", [{"only": ("sampled",)}, {"without": ("embedding",)}])
def test_a_choice_of_kinds_that_the_server_cannot_meet_is_refused(choice):
    with pytest.raises(UsageError, match="server"):
        run(Workload(**choice), routes=("embeddings",))
