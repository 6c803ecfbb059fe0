import itertools
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.errors import UsageError
from ascend_cli.client.http import Server
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.options import LoadOptions
from ascend_cli.client.request import BASIC_KINDS, Request
from ascend_cli.client.workload import Workload, load_workload, read_workload, save_workload, workload_to_json

# A body does not show these shapes, because they depend on the server's limits.
LIMIT_SHAPES = ("short_chunk", "very_long", "context_end", "long_output")
SMALL = ServerLimits(capture_sizes=(1, 2, 4), max_num_seqs=4)


def requests_of(workload, limits=SMALL):
    return [request for wave in itertools.islice(workload.plan(limits), 60) for request in wave.requests]


def test_a_seed_gives_the_same_requests_and_another_seed_others():
    assert requests_of(Workload(seed=7)) == requests_of(Workload(seed=7)) != requests_of(Workload(seed=8))


def test_a_round_works_around_each_capture_size_and_past_the_full_batch():
    waves = {
        wave.name: wave
        for wave in Workload().plan(ServerLimits(capture_sizes=(1, 4, 24, 512), max_num_seqs=48))
    }
    for size in (4, 24, 48):
        lengths = [request.body["max_tokens"] for request in waves[f"batch around {size}"].requests]
        assert {sum(length > step for length in lengths) for step in range(max(lengths))} == {
            size + 1,
            size,
            size - 1,
        }
    assert len(waves["over-subscription"].requests) == 72
    assert waves["after idle"].idle == 3
    prefixed = [request.text[:200] for request in waves["repeated prefix"].requests]
    assert len(set(prefixed)) <= 2 < len(prefixed)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(), st.sampled_from([128, 512, 2048, 32768]), st.booleans())
def test_every_request_fits_the_context_whatever_the_tokenizer_and_is_what_its_kinds_say(
    seed, context, truncates
):
    for request in requests_of(Workload(seed=seed), ServerLimits(context, (2,), 2, 3000, truncates)):
        size = len(request.text.encode()) + 40 * request.chat if request.text else request.size
        assert (
            min(size, request.body.get("truncate_prompt_tokens", size)) + request.body["max_tokens"]
            <= context
        )
        told = set(Request.of("", request.body).kinds) - {"short", "long"}
        assert told == set(request.kinds) - {"short", "long", "prefix", "cancelled", *LIMIT_SHAPES}


@pytest.mark.parametrize("steady", [{}, {"concurrency": 2}])
@pytest.mark.parametrize("kind", BASIC_KINDS)
def test_a_workload_narrows_to_a_kind_or_away_from_it(kind, steady):
    workload = Workload(**steady)
    assert all(kind in request.kinds for request in requests_of(replace(workload, only=(kind,))))
    assert not any(kind in request.kinds for request in requests_of(replace(workload, without=(kind,))))


def test_own_prompts_narrow_too():
    bodies = [{"prompt": "a", "temperature": 0}, {"prompt": "b", "top_k": 5}, {"prompt": "c"}]
    workload = Workload(prompts=tuple(Request.of(body["prompt"], body) for body in bodies))
    assert {
        request.name for request in requests_of(replace(workload, only=("sampled",), without=("top_k",)))
    } == {"c"}
    assert replace(workload, only=("sampled", "greedy")).total == 3
    with pytest.raises(UsageError, match="None of the prompts"):
        replace(workload, only=("chat",))


def test_a_stored_workload_comes_back_equal(tmp_path):
    own = Request.of("own", {"prompt": "中\xa0\x1b[31m\r\n\ud800"}, private=True)
    mix = Workload(seed=3, duration=9.5, only=("sampled",), shape=SMALL)
    for workload in (mix, mix.replaying(requests_of(mix)[:3], [own])):
        save_workload(workload, tmp_path / "workload.json")
        assert load_workload(tmp_path) == workload
    assert load_workload(tmp_path).waves[1].requests[0].private


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"version": 3, "workload": {}}, "version 2"),
        ({"version": 1, "workload": {"sead": 1}}, "sead"),
        ({"version": 1, "workload": {"requests": -1}}, "above zero"),
        ({"version": 1, "workload": {"waves": [{"name": "w", "requests": []}]}}, "no request"),
        ({"version": 1, "workload": {"prompts": [{"name": "p", "body": {"messages": 3}}]}}, "messages"),
        ([], "not a stored workload"),
    ],
)
def test_a_damaged_stored_workload_is_refused(tmp_path, stored, words):
    (path := tmp_path / "w.json").write_text(json.dumps(stored))
    with pytest.raises(UsageError, match=words):
        load_workload(path)


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"requests": 0}, "above zero"),
        ({"rate": float("nan")}, "above zero"),
        ({"concurrency": 10**6}, "limited to 4096"),
        ({"duration": "soon"}, "--duration"),
        ({"only": ("greedy,top-k",)}, "cannot be top_k"),
        ({"skip": ("chat", "completion")}, "Every request is"),
        ({"only": ("chat",), "skip": ("Chat",)}, "both"),
    ],
)
def test_impossible_choices_are_refused(choices, words):
    with pytest.raises(UsageError, match=words):
        read_workload(LoadOptions(**choices))


@pytest.mark.parametrize(
    ("url", "root"),
    [
        ("localhost:8000", "http://localhost:8000"),
        ("http://[::1]:8000/v1/", "http://[::1]:8000"),
        (" https://localhost/team/v1/chat/completions", "https://localhost/team"),
    ],
)
def test_a_url_may_be_the_root_or_its_v1(url, root):
    assert Server.at(url).root == root


@pytest.mark.parametrize("url", ["", "http://", "localhost:port", "http://me:hunter22@localhost", "a b"])
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(UsageError) as caught:
        Server.at(url)
    assert "hunter22" not in caught.value.message


def test_a_stored_workload_keeps_every_character_of_its_prompts(tmp_path):
    workload = Workload(prompts=(Request.of("one", {"prompt": "a\xa0b\u200bc"}),))
    (tmp_path / "w.json").write_text(json.dumps(workload_to_json(workload), ensure_ascii=False))
    assert load_workload(tmp_path / "w.json") == workload
