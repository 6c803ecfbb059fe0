"""Embedding, rerank and score servers, whose vectors or scores are compared in place of tokens."""

import json

import pytest
from pydantic import TypeAdapter

from ascend_cli.accuracy.baseline import load_baseline
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.bisect.outputs import compare_samples, save_vectors, take_sample
from ascend_cli.bisect.trials import Sample
from ascend_cli.client.http import Server
from ascend_cli.client.request import Route
from testkit.cli import ascend
from testkit.toy_server import toy_server

ROUTES = ("embeddings", "rerank", "score")


def embedder(**behaviour):
    return toy_server(pooling="embeddings", **behaviour)


def failed(run):
    return [check.name for check in run.result.failed]


def sample(**behaviour):
    with toy_server(**behaviour) as toy:
        return take_sample(Endpoint.attach(Server(toy.url)))


@pytest.mark.parametrize("route", ROUTES)
def test_a_server_with_rounding_noise_passes(examine, route):
    with toy_server(pooling=route, jitter=0.01) as toy:
        run = examine(toy)
    assert (failed(run), run.doubt, run.route.path) == ([], None, f"/v1/{route}")
    compared = {compared.group for compared in run.result.comparisons}
    assert compared >= {"batched", "prefix_cache", "chunked_prefill", "repeat"}
    assert {"decode", "speculation", "seed", "sampling"} == {
        group for group, reason in run.result.skipped.items() if "generates no tokens" in reason
    }


@pytest.mark.parametrize(
    ("wrong", "group"),
    [
        ("batch", "batched"),
        ("concurrent", "batched"),
        ("short-prefill", "capture_sizes"),
        ("cache-hit", "prefix_cache"),
        ("chunk", "chunked_prefill"),
    ],
)
def test_each_fault_fails_its_check(examine, wrong, group):
    with embedder(wrong=wrong) as toy:
        assert f"{group}.cosine" in failed(examine(toy, checks=[group]))


def test_one_odd_short_text_is_no_fault_of_a_graph(examine, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("A text of more than two tokens.")
    with embedder(wrong="one-scrap") as toy:
        run = examine(toy, checks=["capture_sizes"], prompts=str(prompts))
    assert failed(run) == []
    assert any("not with other texts" in note for note in run.result.notes)


@pytest.mark.parametrize(
    ("behaviour", "check"),
    [
        ({"nan": "null"}, "answers.finite"),
        ({"nan": "error"}, "answers.finite"),
        ({"constant": 0.0}, "answers.finite"),
        ({"constant": 0.5}, "answers.distinct"),
        ({"constant": 0.5, "pooling": "rerank"}, "answers.distinct"),
        ({"dies_after": 0}, "answers.served"),
        ({"freezes_after": 2}, "answers.served"),
        ({"wrong": "batch", "size": 0, "stretch": 1.1}, "batched.norm"),
        ({"wrong": "batch", "pooling": "score"}, "batched.score"),
    ],
)
def test_unusable_answers_fail(examine, behaviour, check):
    with toy_server(**{"pooling": "embeddings", **behaviour}) as toy:
        assert failed(examine(toy, checks=["batched"], stall_timeout=2)) == [check]


@pytest.mark.parametrize("route", ["embeddings", "rerank"])
def test_a_fault_that_is_the_same_every_way_needs_a_reference(examine, route, tmp_path):
    path = tmp_path / "baseline.json"
    with toy_server(pooling=route, jitter=0.005) as right, toy_server(pooling=route, wrong="always") as wrong:
        examine(right, save=path, seed=4, checks=["batched"])
        for reference in (right.url, str(path)):
            only = {"reference": reference, "checks": ["reference"]}
            assert examine(right, **only).result.passed
            assert examine(wrong, **only).result.failed_groups == ["reference"]
            assert examine(wrong, tolerance=20, **only).result.passed
    assert load_baseline(path).protocol.seed == 4


def test_a_baseline_states_its_version_and_notices_an_edit(examine, tmp_path):
    tokens, vectors = tmp_path / "tokens.json", tmp_path / "vectors.json"
    with toy_server() as generating, embedder() as embedding:
        examine(generating, save=tokens, checks=["batched"], tokens=2)
        examine(embedding, save=vectors, checks=["batched"])
        with pytest.raises(UsageError, match="has tokens, and the server gives embeddings"):
            examine(embedding, reference=str(tokens))
        with pytest.raises(UsageError, match="has embeddings, and the server gives tokens"):
            examine(generating, reference=str(vectors))
        other_kind = examine(embedding, reference=generating.url, checks=["reference"])
    assert "has tokens" in other_kind.doubt.message
    stored = json.loads(vectors.read_text())
    assert (json.loads(tokens.read_text())["version"], stored["version"]) == (1, 2)
    stored["answers"][0]["values"][0] += 1
    vectors.write_text(json.dumps(stored))
    with pytest.raises(UsageError, match="checksum"):
        load_baseline(vectors)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["gsm8k"]}, "--task needs generated tokens"),
        ({"checks": ["sampling"]}, "The sampling check needs generated tokens"),
        ({"tokens": 4}, "--tokens needs generated tokens"),
        ({"reference": "cpu"}, "no cpu reference for a pooling model"),
    ],
)
def test_what_cannot_apply_is_refused(examine, options, message):
    with embedder() as toy, pytest.raises(UsageError, match=message):
        examine(toy, **options)
    assert toy.bodies == []


def test_prompts_that_cannot_be_sent_are_no_pass(examine, tmp_path):
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text('{"messages": [{"role": "user", "content": "Hi"}]}\n')
    with embedder(context=8) as toy:
        with pytest.raises(UsageError, match="not plain text"):
            examine(toy, prompts=str(prompts))
        with pytest.raises(CannotTell, match="longer than the model's context"):
            examine(toy)


def test_another_kind_of_server_is_found_by_asking_and_gets_no_field_of_vllm(examine):
    with toy_server(pooling="rerank", lists_routes=False) as toy:
        run = examine(toy)
    assert (failed(run), run.route) == ([], Route.RERANK)
    assert "only vLLM" in run.result.skipped["chunked_prefill"]
    assert {key for body in toy.bodies for key in body} == {"model", "query", "documents"}


def test_a_classifier_is_no_pass(examine):
    with (
        toy_server(pooling="classify", lists_routes=False) as toy,
        pytest.raises(CannotTell, match="serves no"),
    ):
        examine(toy)


def test_the_command_names_the_text_and_the_next_step(tmp_path):
    with embedder(wrong="batch") as toy:
        options = ("--check", "batched", "--out", tmp_path)
        done = ascend("accuracy", "--url", toy.url, *options, env={"COLUMNS": "300"})
    assert done.status == 1, done.stderr
    assert "in a batch of 8: the cosine distance is" in done.stdout
    assert "--accuracy none --accuracy-check batched" in done.stdout
    found = json.loads((tmp_path / "result.json").read_text())
    batched = found["comparisons"][0]
    assert (found["route"], batched["positions"], batched["agreement"]) == ("embedding", 16, 0.5)
    assert (tmp_path / "report.html").read_text().count("<circle") == 16 + 2


@pytest.mark.parametrize("route", ["embeddings", "rerank"])
def test_samples_for_a_search(route):
    adapter = TypeAdapter(Sample)
    right = adapter.validate_json(adapter.dump_json(sample(pooling=route)))
    assert compare_samples(sample(pooling=route, jitter=0.005), right).passed
    assert not compare_samples(sample(pooling=route, wrong="batch"), right).passed
    assert sample(pooling=route, nan="null").fault
    assert sample(pooling=route, constant=1.0).fault


def test_a_sample_serves_as_a_baseline(examine, tmp_path):
    path = tmp_path / "baseline.json"
    save_vectors(sample(pooling="embeddings"), Route.EMBEDDING, "toy", "trial 2", path)
    with embedder(wrong="always") as toy:
        assert examine(toy, reference=str(path), checks=["reference"]).result.failed_groups == ["reference"]
