"""Events, metrics, percentiles and users' prompts."""

import gzip
import json
import random

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.errors import UsageError
from ascend_cli.client.http import EventSplitter
from ascend_cli.client.metrics import parse_metrics
from ascend_cli.client.prompts import read_prompts
from ascend_cli.client.stats import Histogram, Stats, TimelinePoint

LINES = (
    '{"prompt": "你好, world", "max_tokens": 5, "id": 1}\n{"messages": [{"role": "user", "content": "hi"}]}\n'
)
BODIES = [
    {"prompt": "你好, world", "max_tokens": 5},
    {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 128},
]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=12), max_size=5),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", ": ping\n", "event: message\n"]),
    st.sets(st.integers(0, 200)),
)
def test_events_are_the_same_wherever_the_reads_are_cut(events, end, noise, cuts):
    frames = (noise + "".join(f"data: {line}\n" for line in event.split("\n")) + "\n" for event in events)
    stream, splitter = "".join(frames).replace("\n", end).encode(), EventSplitter()
    edges = sorted({0, len(stream), *(cut for cut in cuts if cut < len(stream))})
    found = [data for a, b in zip(edges, edges[1:], strict=False) for data in splitter.feed(stream[a:b])]  # noqa: RUF007
    assert [data.decode() for data in found] == events


def test_metrics_are_summed_over_engines_and_creation_times_are_not_counts():
    metrics = parse_metrics(
        "# TYPE vllm:generation_tokens_total counter\n"
        'vllm:generation_tokens_total{engine="0",model_name="a b"} 1e3\n'
        'vllm:generation_tokens_total{engine="1",model_name="a b"} 24.0\n'
        'vllm:generation_tokens_created{engine="0"} 1.7e9\n'
        'vllm:num_requests_waiting{engine="0"} 3.0\n'
        'vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 3.0\n'
        'vllm:engine_sleep_state{engine="0",sleep_state="awake"} 1.0\n'
        'vllm:kv_cache_usage_perc{engine="0"} NaN\n'
    )
    assert (metrics.generated, metrics.waiting, metrics.asleep, metrics.speculation) == (1024, 3, False, None)
    assert parse_metrics("<html>") is None
    assert parse_metrics('vllm:generation_tokens_total{a="') is None


@pytest.mark.parametrize("count", [1, 2, 7, 5000])
def test_percentiles_are_numpys_to_within_half_a_percent(count):
    rng, spread = random.Random(count), Histogram()
    spread.add(samples := [rng.lognormvariate(-3, 1.5) for _ in range(count)])
    summary, exact = spread.summary_ms(), numpy.array(samples) * 1000
    for name, percent in (("median", 50), ("p90", 90), ("p99", 99), ("max", 100)):
        assert summary[name] == pytest.approx(numpy.percentile(exact, percent), rel=0.005)
    assert (summary["mean"], summary["std"]) == pytest.approx((exact.mean(), exact.std()), abs=0.01)


def test_the_timeline_of_a_long_run_stays_small_and_spans_it():
    stats = Stats()
    for tick in range(100_000):
        stats.mark(TimelinePoint(tick / 5, tick, 1, None, 0, 10))
    assert 200 <= len(stats.timeline) <= 400
    assert stats.timeline[0].at == 0
    assert stats.timeline[-1].at > 19_800


@pytest.mark.parametrize("name", ["prompts.jsonl", "prompts.txt"])
@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("gb18030"),
        LINES.encode("utf-16"),
        LINES.replace("5", "5.0").encode(),
        gzip.compress(LINES.encode()),
        f"```json\n{LINES}```\n".encode(),
        json.dumps([json.loads(line) for line in LINES.splitlines()], indent=2).encode(),
        "\n".join(json.dumps({"custom_id": "x", "body": body}) for body in BODIES).encode(),
    ],
    ids=["clean", "bom-crlf", "gb18030", "utf-16", "pandas", "gzip", "fenced", "array", "batch"],
)
def test_json_lines_as_people_save_them(tmp_path, name, data):
    (path := tmp_path / name).write_bytes(data)
    assert [request.body for request in read_prompts(str(path))] == BODIES


def test_text_has_one_prompt_a_line(tmp_path):
    (path := tmp_path / "p.txt").write_bytes("[bold]one\r\n\r\n{two} 第二\r\n".encode("gb18030"))
    requests = read_prompts(str(path))
    assert [request.text for request in requests] == ["[bold]one", "{two} 第二"]
    assert all(request.private for request in requests)


def test_sharegpt_conversations_end_with_the_users_turn(tmp_path):
    turns = [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "hello"}]
    (path := tmp_path / "p.json").write_text(json.dumps([{"conversations": turns}]))
    assert read_prompts(str(path))[0].body == BODIES[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n", "empty"),
        ("[\n]", "holds no prompt"),
        (f"My prompts\n{LINES}", "line 1, is not JSON"),
        (LINES + '{"prompt": "cut', "line 3, is not JSON"),
        (LINES + '{"promt": "a"}', 'line 3.*"promt" misspelt'),
        ('{"prompt": "a", "max_tokens": "5"}', "max_tokens must be"),
        ('{"prompt": "a", "top_p": "high"}', "top_p must be a number"),
        ('{"prompt": "a", "temperature": NaN}', "NaN"),
        ('{"messages": "hi"}', "list of objects"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, words):
    (path := tmp_path / "p").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_prompts(str(path))
