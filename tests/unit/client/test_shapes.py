import base64
import hashlib
import itertools
import json
import zlib
from dataclasses import replace

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.options import LoadOptions
from ascend_cli.client.request import BASIC_KINDS, SHAPES, Reply, Request
from ascend_cli.client.workload import Workload, load_workload, read_workload
from ascend_cli.monitor.results import GarbleJudge

FULL = ServerLimits(4096, (2,), 2, 600, True, step_tokens=512, draft_tokens=3, engines=4, adapters=("a", "b"))
OPENAI_FIELDS = {
    *("prompt", "messages", "max_tokens", "temperature", "stop", "logit_bias", "n", "echo"),
    *("response_format", "tools", "tool_choice"),
}


def requests_of(workload=Workload(), limits=FULL, kind=None, waves=200):  # noqa: B008
    planned = itertools.islice(workload.plan(limits), waves)
    return [request for wave in planned for request in wave.requests if kind in (None, *request.kinds)]


def test_a_round_has_every_shape_after_the_waves_that_it_has_without_them():
    plain, shaped = requests_of(Workload(with_shapes=False)), requests_of()
    assert shaped[: len(plain)] == plain
    assert {kind for request in shaped[len(plain) :] for kind in request.kinds} >= set(SHAPES)
    assert len({request.name for request in shaped}) == len(shaped)
    assert requests_of(read_workload(LoadOptions(skip=("shapes",)))) == plain


def test_a_workload_of_version_1_gives_the_requests_of_its_release(tmp_path):
    stored = {"version": 1, "workload": {"seed": 5, "duration": 60.0, "peak": 6, "long_prompt": 900}}
    (tmp_path / "workload.json").write_text(json.dumps(stored))
    sent = [(r.name, r.body, r.kinds, r.cancel_after) for r in requests_of(load_workload(tmp_path))]
    assert hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:16] == "549079174e1160aa"


@pytest.mark.parametrize("steady", [{}, {"concurrency": 2}])
@pytest.mark.parametrize("kind", SHAPES)
def test_a_workload_narrows_to_a_shape_or_away_from_it(kind, steady):
    narrowed = requests_of(Workload(only=(kind,), **steady), waves=20)
    assert narrowed
    assert all(kind in request.kinds for request in narrowed)
    assert not requests_of(Workload(without=(kind,), **steady), kind=kind)


@pytest.mark.parametrize("kind", BASIC_KINDS)
def test_shapes_keep_to_the_kinds_asked_for(kind):
    assert all(kind in request.kinds for request in requests_of(Workload(only=(kind,))))
    assert not requests_of(Workload(without=(kind,)), kind=kind)


@pytest.mark.parametrize("only", [("adapter",), ("image", "completion"), ("min_p", "greedy")])
def test_a_shape_that_cannot_be_made_is_refused(only):
    with pytest.raises(UsageError, match="can be made"):
        requests_of(Workload(only=only), replace(FULL, adapters=()))


def test_sequences_end_exactly_at_the_context():
    ending = requests_of(kind="context_end")
    assert {len(request.body["prompt"]) + request.body["max_tokens"] for request in ending} == {4096}
    assert all(request.body["ignore_eos"] and request.body["max_tokens"] > 3 for request in ending)


@pytest.mark.parametrize(("step", "sizes"), [(512, [515, 513]), (0, [2051, 2049]), (8192, [259, 257])])
def test_the_last_chunk_is_no_longer_than_the_draft(step, sizes):
    chunked = requests_of(limits=replace(FULL, step_tokens=step), kind="short_chunk")
    assert [request.size for request in chunked] == sizes


def test_lengths_keep_to_their_caps_unless_the_shape_is_asked_for():
    large = ServerLimits(context=262_144, truncates=True)
    usual = requests_of(limits=large)
    assert max(request.size for request in usual) == 70_000
    assert max(request.body["max_tokens"] for request in usual) == 1024
    assert max(request.size for request in requests_of(Workload(long_prompt=500), large)) <= 500
    assert requests_of(Workload(only=("context_end",)), large)[0].size > 262_000
    assert requests_of(Workload(only=("long_output",)), large)[0].body["max_tokens"] == 32_768


def test_another_server_than_vllm_gets_only_shapes_of_openais_api():
    shaped = [r for r in requests_of(limits=ServerLimits()) if r.name.startswith("shape")]
    # The sender leaves these two out for a server that refuses them.
    assert {key for r in shaped for key in r.body} - {"ignore_eos", "return_token_ids"} == OPENAI_FIELDS


def test_an_image_is_a_png():
    url = requests_of(kind="image")[0].body["messages"][0]["content"][0]["image_url"]["url"]
    png = base64.b64decode(url.removeprefix("data:image/png;base64,"))
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    assert len(zlib.decompress(png[png.index(b"IDAT") + 4 : -16])) == 64 * (1 + 3 * 64)


@pytest.mark.parametrize(("fields", "garbled"), [({"allowed_token_ids": [7]}, False), ({}, True)])
def test_a_constrained_reply_may_be_one_token_over_and_over(fields, garbled):
    judge = GarbleJudge()
    replies = [Reply(Request.of("r", {"prompt": text, **fields}), 0, token_ids=[7] * 20) for text in "abcd"]
    assert any(map(judge.judge, replies)) is garbled
