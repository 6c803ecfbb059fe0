"""The forms of a prompts file: its keys, pooling bodies, vLLM's request log, and large or deep files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base import text as text_module
from ascend_cli.base.errors import UsageError
from ascend_cli.client.prompts import ALWAYS_READ, read_prompts
from ascend_cli.client.request import Route

PARAMS = (
    "params: SamplingParams(n=1, presence_penalty=0.0, temperature=0.7, top_k=-1, seed=None, "
    "stop=['n=3]'], stop_token_ids=[], bad_words=[], max_tokens=9, structured_outputs=None)"
)
SENT = {"n": 1, "presence_penalty": 0.0, "temperature": 0.7, "top_k": -1, "stop": ["n=3]"], "max_tokens": 9}
PREFIX = "\x1b[0;36m(APIServer pid=1)\x1b[0;0m INFO 01-06 08:12:50 [logger.py:49] "
quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("prompts") / "prompts"

    def run(text, *arguments):
        path.write_bytes(text.encode())
        return read_prompts(str(path), *arguments)

    return run


def test_keys_that_are_not_sent_are_reported_once(read, capsys):
    line = '{"prompt": "a", "model": "m", "timestamp": 1.5, "id": 0, "top_p": 0.5, "note": null}\n'
    assert read(line * 2)[0].body == {"prompt": "a", "top_p": 0.5, "max_tokens": 128}
    said = capsys.readouterr().err
    assert said.count('not sent: "model", "timestamp", "id".') == 1
    assert "--rate" in said


def test_a_file_whose_keys_are_all_used_gets_no_warning(read, capsys):
    read('{"instruction": "a", "input": "b", "output_len": 3, "seed": 1}')
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("body", "route"),
    [
        ({"input": ["a", "b"]}, Route.EMBEDDING),
        ({"input": "a", "dimensions": 8}, Route.EMBEDDING),
        ({"query": "q", "documents": ["a", "b"], "top_n": 1}, Route.RERANK),
        ({"text_1": "q", "text_2": ["a"]}, Route.SCORE),
    ],
)
def test_a_pooling_body_is_sent_as_it_is(read, body, route):
    (request,) = read(json.dumps(body))
    assert (request.body, request.route) == (body, route)


def test_a_lone_input_is_a_prompt_unless_a_batch_line_names_embeddings(read):
    lines = '{"input": "a"}\n{"url": "/v1/embeddings", "body": {"input": "a"}}'
    assert [request.route for request in read(lines)] == [Route.COMPLETION, Route.EMBEDDING]


@quick
@given(st.text(min_size=1) | st.just(f"', {PARAMS.replace('9', '1')} \"&amp;"), st.booleans())
def test_a_logged_request_is_read_as_that_request(read, prompt, newer):
    if newer:
        logged = (
            f"{PREFIX}Request cmpl-1 details: prompt: {prompt!r}, prompt_token_ids: [1, 2].\n"
            f"{PREFIX}Received request cmpl-1: {PARAMS}, lora_request: None.\n"
        )
    else:
        logged = f"{PREFIX}Received request cmpl-1: prompt: {prompt!r}, {PARAMS}, prompt_token_ids: None.\n"
    requests = read(f"{PREFIX}Starting\n{logged}{PREFIX}Added request cmpl-1.\n")
    assert [request.body for request in requests] == [{"prompt": prompt, **SENT}]


def test_logged_token_ids_and_embeddings_are_read(read):
    requests = read(
        f"Received request a: prompt: None, {PARAMS}, prompt_token_ids: [5, 6], lora_request: None.\n"
        "Received request b: prompt: 'x', params: PoolingParams(dimensions=None), lora_request: None.\n"
    )
    assert [request.body for request in requests] == [{"prompt": [5, 6], **SENT}, {"input": ["x"]}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{PREFIX}Received request a: {PARAMS}, lora_request: None.", "line 1.*prompt was not logged"),
        (f"{PREFIX}Received request a: prompt: 'cut", "line 1.*cut short"),
        ("a line\n" * 40_000 + f"Received request a: prompt: 'x', {PARAMS}", "line 40001.*request log"),
        ('{"query": "q"}', '"query" and "documents" go together'),
        ('[{"prompt": "a"},\n', "not closed"),
        ('{"messages": [{"role": "user", "content": ' + "[" * 900 + "]" * 900 + "}]}", "100 levels deep"),
        ('{"prompt": ' + "[" * 100_000, "100 levels deep"),
    ],
    ids=["no-prompt", "cut", "late", "half-a-pair", "open-array", "deep", "deeper"],
)
def test_what_cannot_be_sent_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


@quick
@given(st.lists(st.text(min_size=1), min_size=1, max_size=9), st.sampled_from([None, 1]), st.booleans())
def test_json_is_the_same_wherever_its_blocks_end(read, prompts, indent, as_array):
    records = [{"messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
    text = "\n".join(json.dumps(value, indent=indent) for value in ([records] if as_array else records))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_module, "BLOCK_BYTES", 16)
        assert [request.text for request in read(text)] == prompts


def test_a_large_file_is_read_only_as_far_as_it_is_needed(read):
    text = "".join(f'{{"prompt": "p{number}"}}\n' for number in range(3 * ALWAYS_READ))
    assert read(f"{text}damaged", 2) == read(text)[:ALWAYS_READ]
    chosen = read(text, 2, lambda request: request.text.endswith("999"))
    assert [request.name for request in chosen[ALWAYS_READ - 1 :]] == ["prompt-1000", "prompt-2000"]
