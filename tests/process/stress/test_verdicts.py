"""`ascend stress --url` against a server that misbehaves in each way."""

import json
import signal
import socket
import subprocess
import time
from dataclasses import replace

import pytest

from ascend_cli.client.http import Server
from ascend_cli.client.request import BASIC_KINDS, SHAPES, Request
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from testkit.cli import ASCEND, ascend
from testkit.fake_server import WORDS, fake_server, tokens_for
from testkit.replies import Replies

ROUND = Workload(idle=0.05, peak=8)
QUICK = Timeouts(stall_timeout=1.5)


def run(workload=ROUND, timeouts=Timeouts(), stop_on_error=False, **behaviour):  # noqa: B008
    with fake_server(**behaviour) as server:
        return run_once(Attached(Server.at(server.url)), Load(workload, stop_on_error), timeouts), server


def texts(workload, **behaviour):
    """What each request of a load that passes got back, by its name."""
    replies = Replies()
    with fake_server(**behaviour) as server:
        assert (
            run_once(Attached(Server.at(server.url)), Load(workload), observer=replies).verdict
            is Verdict.PASS
        )
    return {reply.request.name: reply.text for reply in replies.all}


def prompts(*texts, tokens=8):
    return tuple(
        Request.of(f"p{n}", {"prompt": text, "max_tokens": tokens, "temperature": 0}, private=True)
        for n, text in enumerate(texts)
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_pass_gives_the_promised_keys_and_states_what_it_covered(tmp_path):
    with fake_server(speculation=(2, 4)) as server:
        done = ascend("stress", "--url", f"{server.url}/v1", "--json", "--out", tmp_path)
    result = done.json
    assert (done.status, result["schema"], result["verdict"], result["suspects"]) == (0, 1, "pass", [])
    assert result["requests"]["completed"] == server.requests
    assert result["requests"]["failed"] == 0
    absent = ("adapter", "one_rank", "very_long")
    assert list(result["kinds"]["passed"]) == [*BASIC_KINDS, *(kind for kind in SHAPES if kind not in absent)]
    assert result["kinds"]["not_covered"] == []
    assert {"batch around 16", "over-subscription", "after idle"} <= set(result["waves"])
    assert result["tokens_per_s"] == result["figures"]["output_throughput"] > 0
    assert 0 < result["itl_ms"]["median"] <= result["itl_ms"]["p99"] == result["figures"]["p99_itl_ms"]
    assert result["ttft_ms"]["median"] > 0
    stats = result["figures"]
    assert stats["spec_decode_per_position_acceptance_rates"] == pytest.approx([0.5, 0.25], abs=0.01)
    assert stats["spec_decode_acceptance_length"] == pytest.approx(1.75, abs=0.01)
    assert stats["spec_decode_acceptance_rate"] == pytest.approx(37.5, abs=0.5)
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert not (tmp_path / "bug-report.md").exists()


def test_a_frozen_server_with_a_healthy_health_is_a_hang_that_can_be_replayed(tmp_path):
    with fake_server(freeze_on="sampled") as server:
        done = ascend("stress", "--url", server.url, "--stall-timeout", "2", "--json", "--out", tmp_path)
    result = done.json
    assert (done.status, result["verdict"], result["failure"]["cause"]) == (1, "hang", "no_progress")
    assert "/health still answers" in result["failure"]["summary"]
    assert result["kinds"]["never_passed"] == ["sampled"]
    assert result["kinds"]["passed"]["greedy"] == 2
    with fake_server() as again:
        assert ascend("stress", "--url", again.url, "--replay", tmp_path / "failure.json").status == 0
    assert again.bodies == server.bodies[-1:]


@pytest.mark.parametrize("metrics", [True, False])
def test_the_limit_that_follows_the_pace_calls_a_freeze_in_mid_stream(metrics):
    outcome, _ = run(timeouts=Timeouts(scale=0.15), freeze_after=10, metrics=metrics, instant_canary=True)
    assert outcome.verdict is Verdict.HANG
    assert [len(reply.times) for reply in outcome.in_flight] == [10]


def test_a_crawling_server_is_slow_not_hung():
    # Each token takes longer than the floor of 0.5 s.
    outcome, _ = run(Workload(prompts=prompts("a", tokens=5)), Timeouts(scale=0.05), step=0.7, metrics=False)
    assert outcome.verdict is Verdict.PASS
    assert outcome.stats.latencies["itl"].percentile_ms(50) > 600


@pytest.mark.parametrize("behaviour", [{"others": 3.5}, {"prefill": 3.5, "prefill_shows": True}])
def test_a_queue_or_a_long_prefill_that_metrics_show_is_not_a_hang(behaviour):
    outcome, _ = run(Workload(prompts=prompts("a")), QUICK, instant_canary=True, **behaviour)
    assert outcome.verdict is Verdict.PASS
    assert outcome.stats.latencies["ttft"].percentile_ms(50) > 2000


def test_requests_that_queue_behind_our_own_are_not_stuck():
    workload = Workload(prompts=prompts(*"abcdefghijklmnop"), concurrency=16)
    outcome, server = run(workload, QUICK, slots=1, step=0.025, metrics=False)
    assert (outcome.verdict, outcome.stats.completed, server.most_at_once) == (Verdict.PASS, 16, 16)


def test_dying_in_mid_stream_is_a_crash_and_names_what_was_in_flight():
    workload = Workload(prompts=prompts(*"abcd", tokens=500), concurrency=4, requests=100)
    outcome, _ = run(workload, die_after=200)
    assert outcome.verdict is Verdict.CRASH
    assert [reply.request.name for reply in outcome.involved] == ["p0", "p1", "p2", "p3"]


def test_a_dead_engine_behind_a_live_api_server_is_a_crash():
    outcome, _ = run(engine_dies_after=50)
    assert outcome.verdict is Verdict.CRASH
    assert "EngineCore encountered an issue" in outcome.failure.summary


def test_one_stuck_stream_is_called_while_the_others_flow():
    outcome, _ = run(
        Workload(concurrency=4, duration=60, only=("short",), without=("cancelled",)),
        QUICK,
        stuck_request=3,
        step=0.005,
    )
    assert (outcome.verdict, outcome.failure.cause) == (Verdict.HANG, "stuck_stream")
    assert len(outcome.involved) == 1
    assert outcome.stats.completed > 10
    assert outcome.stats.duration < 50


@pytest.mark.parametrize(
    ("behaviour", "cause", "words"),
    [
        ({"statuses": {2: 429}}, "http_429", "shedding load"),
        ({"statuses": {2: 500}}, "http_500", "HTTP 500: Cannot serve"),
        ({"statuses": {2: 400}}, "http_400", "HTTP 400"),
        ({"error_event_request": 2}, "error_event", "EngineCore encountered"),
        ({"cut_request": 2}, "cut_short", "without a finish reason"),
        ({"junk_request": 2}, "malformed", "not in OpenAI's form"),
    ],
)
def test_a_failed_request_gives_errors(behaviour, cause, words):
    outcome, _ = run(Workload(prompts=prompts(*"abcd"), concurrency=1), **behaviour)
    assert (outcome.verdict, outcome.failure.signature) == (Verdict.ERRORS, f"load:errors:{cause}")
    assert words in outcome.failure.summary
    assert (outcome.stats.completed, outcome.stats.failed) == (3, 1)
    assert [reply.request.name for reply in outcome.involved] == ["p1"]


def test_a_search_can_stop_at_the_first_error():
    workload = Workload(prompts=prompts("a"), concurrency=1, duration=60)
    outcome, server = run(workload, stop_on_error=True, statuses={3: 500})
    assert (outcome.verdict, server.requests) == (Verdict.ERRORS, 3)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_events_split_inside_a_character_give_the_exact_text(line_end):
    said = texts(Workload(prompts=prompts("一", "two", tokens=40)), split_bytes=True, line_end=line_end)
    for name, prompt in (("p0", "一"), ("p1", "two")):
        assert said[name] == "".join(WORDS[token] for token in tokens_for(prompt, 40))


@pytest.mark.parametrize("endpoint", ["chat", "completion"])
def test_nan_logprobs_are_garbled(endpoint):
    outcome, _ = run(replace(ROUND, only=(endpoint,)), nan=True)
    assert outcome.failure.signature == "load:garbled:nan_logprobs"
    assert "logprobs" in outcome.involved_kinds


def test_one_token_for_ever_is_garbled_only_when_several_prompts_get_it():
    assert run(monotone="")[0].failure.signature == "load:garbled:repeated_token"
    outcome, _ = run(Workload(prompts=prompts("odd", "b", "c", tokens=30), requests=30), monotone="odd")
    assert outcome.verdict is Verdict.PASS
    assert "10 of the replies were one token" in outcome.notes[0]


def test_a_reply_that_never_ends_is_garbled():
    assert run(ignores_max_tokens=True)[0].failure.signature == "load:garbled:endless"


def test_kinds_that_the_server_refuses_are_left_out_and_named():
    outcome, _ = run(chat=False)
    uncovered = ["chat", "bad_words", "thinking_budget", "tool_call", "named_tool", "image"]
    assert (outcome.verdict, outcome.stats.refused, outcome.uncovered_kinds) == (Verdict.PASS, 1, uncovered)
    assert "no chat template" in outcome.notes[0]


def test_a_strict_server_gets_only_standard_fields():
    outcome, _ = run(vllm=False)
    assert (outcome.verdict, outcome.stats.failed, outcome.uncovered_kinds) == (Verdict.PASS, 0, ["top_k"])


def test_a_server_that_refuses_everything_does_not_pass():
    outcome, _ = run(Workload(requests=3), statuses={"all": 404})
    assert (outcome.verdict, outcome.stats.failed) == (Verdict.ERRORS, 3)


def test_cancellations_reach_the_server():
    outcome, server = run(Workload(requests=5, concurrency=5, only=("cancelled",)), step=0.03)
    assert outcome.stats.cancelled == outcome.stats.completed == 5
    assert server.tokens < 5 * 64


def test_concurrency_count_and_rate_are_kept_to():
    outcome, server = run(Workload(prompts=prompts("a"), requests=23, concurrency=5), step=0.02)
    assert (server.requests, outcome.stats.most_in_flight) == (23, 5)
    outcome, server = run(Workload(prompts=prompts("a"), requests=30, rate=40))
    assert server.requests == 30
    assert outcome.stats.duration > 0.4


def test_a_request_that_is_not_streamed_keeps_its_answer():
    request = Request.of("whole", {"prompt": "a", "max_tokens": 3, "temperature": 0, "stream": False})
    said = texts(Workload().replaying([request]))
    assert said["whole"] == "".join(WORDS[token] for token in tokens_for("a", 3))


def test_a_client_that_is_suspended_blames_itself_and_an_interrupt_keeps_the_result(tmp_path):
    with fake_server(step=0.01) as server:
        argv = [ASCEND, "stress", "--url", server.url, "--duration", "5m", "--stall-timeout", "2", "--json"]
        with subprocess.Popen([*argv, "--out", tmp_path], stdout=subprocess.PIPE) as client:
            wait_for(lambda: server.requests > 2)
            client.send_signal(signal.SIGSTOP)
            time.sleep(3)
            client.send_signal(signal.SIGCONT)
            wait_for(lambda: server.requests > 6)
            client.send_signal(signal.SIGINT)
            result = json.loads(client.communicate(timeout=60)[0])
    assert (client.returncode, result["verdict"], result["interrupted"]) == (3, "pass", True)
    assert result["requests"]["completed"] >= 6
    assert "interrupted" in (tmp_path / "report.html").read_text()


def test_the_key_is_sent_and_written_nowhere(tmp_path):
    key = "open-sesame-1234"
    with fake_server(api_key=key, statuses={2: 500}) as server:
        wrong = ascend("stress", "--url", server.url, "--api-key", "not-the-key")
        done = ascend(
            "stress", "--url", server.url, "--requests", "3", "--out", tmp_path, env={"OPENAI_API_KEY": key}
        )
    assert (wrong.status, done.status) == (2, 1)
    assert "refused the API key" in wrong.stderr
    assert "not-the-key" not in wrong.stderr
    assert "2 completed, 1 failed" in done.stdout
    assert key not in done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.iterdir())


def test_an_address_where_nothing_listens_has_no_verdict():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = ascend("stress", "--url", f"127.0.0.1:{reserved.getsockname()[1]}", "--json")
    assert done.status == 3
    assert "connection refused" in done.json["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "No model was given"),
        (("--url", "ftp://localhost"), "not an HTTP address"),
        (("--url", "localhost:1", "--virtual", "310p3"), "takes no launch options"),
        (("--only", "sampeld"), "Did you mean sampled?"),
    ],
)
def test_bad_usage_gets_one_message(arguments, words):
    done = ascend("stress", *arguments)
    assert done.status == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
