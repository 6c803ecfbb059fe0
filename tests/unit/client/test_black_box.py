"""From a worker's steps, through the ring, to the failing batch and its replay."""

import random
import sys
from types import SimpleNamespace

import pytest

from ascend_cli.client.replay import batch_workload, recent_workload
from ascend_cli.client.request_log import without_content
from ascend_cli.client.traffic import REQUESTS, TRAFFIC, joined_traffic, read_traffic, save_traffic
from ascend_runtime.blackbox import Keep, file, writer
from testkit.stand_in_worker import EOS, StandInWorker

PROMPT = range(700, 740)


@pytest.fixture
def worker(tmp_path):
    return StandInWorker(tmp_path)


def traffic_of(worker):
    assert worker.notes == []
    return read_traffic(worker.path.parent)


def apart(worker):
    return [difference.traits for difference in traffic_of(worker).batch.differences]


@pytest.mark.parametrize("seed", range(5))
def test_a_ring_gives_its_newest_whole_records_even_when_the_writer_is_cut_off(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "box"
    box, written = file.BoxFile(path, {}, 1000), []
    for number in range(rng.randrange(1, 200)):
        written.append({"n": number, "pad": "x" * rng.randrange(90)})
        box.requests.append(file.encode(written[-1]))
    before = path.read_bytes()
    box.requests.append(file.encode({"pad": "y" * 200}))
    # The record's bytes have arrived, and the header has not heard of them.
    for data, least in ((before, 7), (before[:1024] + path.read_bytes()[1024:], 5)):
        read = file.parse(data).requests
        assert read == written[-len(read) :]
        assert len(read) >= min(least, len(written))


def test_a_request_outlives_many_turns_of_the_ring_whose_size_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(file.REQUEST_BYTES, Keep.SHAPES, 8000)
    worker = StandInWorker(tmp_path)
    size = worker.path.stat().st_size
    worker.add("old", PROMPT, max_tokens=2000, top_k=7)
    for number in range(300):
        worker.serve(f"r{number}", [number] * 20, steps=1)
    worker.stall()
    traffic = traffic_of(worker)
    ((_, old),) = traffic.in_batch
    assert (old.name, old.parameters["top_k"], old.output_tokens) == ("request-1", 7, 300)
    assert len(traffic.requests) < 60
    assert worker.path.stat().st_size == size
    assert worker.path.stat().st_mode & 0o077 == 0


def test_endings_are_told_apart(worker):
    worker.serve("length", PROMPT, steps=4)
    for name, token, more in (("eos", EOS, {}), ("hung up", 7, {}), ("string", 7, {"stop": ["x"]})):
        worker.add(name, PROMPT, **more)
        worker.step(token=token)
        worker.step()
        worker.finish(name)
    worker.stall()
    traffic = traffic_of(worker)
    endings = [(request.ending, request.output_tokens) for request in traffic.requests]
    assert endings == [("length", 4), ("stop", 1), ("cancelled", 2), ("stop", 2)]
    assert traffic.batch is None
    replayed = recent_workload(traffic).waves[0].requests
    assert [request.cancel_after for request in replayed] == [None, None, 2, None]
    assert replayed[0].body["max_tokens"] == 4


def test_choices_are_one_request_and_a_preempted_one_is_not_new(worker):
    for index in range(3):
        worker.add(f"{index}_cmpl-a", PROMPT, temperature=0.7, seed=5 + index)
    worker.step(2)
    worker.add("1_cmpl-a", PROMPT, temperature=0.7, seed=6)
    worker.stall()
    traffic = traffic_of(worker)
    assert [r.parameters for r in traffic.requests] == [
        {"temperature": 0.7, "max_tokens": 16, "seed": 5, "n": 3}
    ]
    assert [row.prefills for row in traffic.batch.rows] == [False, False, True]
    assert len(batch_workload(traffic).waves[0].requests) == 1


@pytest.mark.parametrize(("reached", "failing"), [(False, 1), (True, 2)])
def test_under_asynchronous_scheduling_the_device_says_which_step_failed(
    worker, monkeypatch, reached, failing
):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(npu=SimpleNamespace(set_device=lambda _: None)))
    worker.add("a", PROMPT)
    worker.step(late=True).reached = reached
    with pytest.raises(RuntimeError):
        worker.step(error=RuntimeError())
    assert traffic_of(worker).batch.step == failing


def test_a_late_step_is_done_once_its_result_is_fetched(worker):
    worker.add("a", PROMPT)
    first, second = worker.step(late=True), worker.step(late=True)
    assert first.get_output() is first.result
    assert traffic_of(worker).batch.step == 2
    second.get_output()
    assert traffic_of(worker).batch is None


def test_one_rank_of_each_engine_writes_and_the_first_engine_to_stall_is_named(tmp_path):
    workers = {
        (e, r): StandInWorker(tmp_path, engine=e, rank=r, stages=2, ranks=4) for e in (1, 0) for r in range(4)
    }
    for worker in workers.values():
        worker.add("a", PROMPT)
        worker.stall()
    assert [key for key, worker in workers.items() if worker.path.exists()] == [(1, 2), (0, 2)]
    traffic = read_traffic(tmp_path)
    assert (traffic.batch.engine, len(traffic.requests)) == (1, 2)
    assert [request.engine for request in recent_workload(traffic).waves[0].requests] == [1, 0]
    assert [request.engine for request in batch_workload(traffic).waves[0].requests] == [1]


def test_the_traffic_of_two_nodes_is_joined_on_one_clock(tmp_path):
    def of_node(name, engine):
        (tmp_path / name).mkdir()
        worker = StandInWorker(tmp_path / name, engine=engine)
        worker.add("a", PROMPT)
        worker.stall()
        return traffic_of(worker)

    first, second, copy = of_node("a", 0), of_node("b", 1), of_node("c", 0)
    assert batch_workload(first).waves[0].requests[0].engine is None
    whole = joined_traffic([first, second.shifted(-90), copy])
    assert (whole.engines, whole.batch.engine) == ((0, 1), 1)
    assert [request.name for request in whole.requests] == ["request-1-dp1", "request-1"]
    save_traffic(whole, tmp_path)
    assert TRAFFIC.load(tmp_path / REQUESTS) == whole


def test_a_pipeline_on_ray_names_every_step_that_may_be_open(tmp_path):
    worker = StandInWorker(tmp_path, stages=2, ranks=2, backend="ray")
    worker.add("a", PROMPT)
    worker.step(5)
    batch = traffic_of(worker).batch
    assert (batch.step, batch.exact, len(batch.rows)) == (4, False, 2)


def test_an_engine_that_does_not_fit_runs_on_without_the_box(worker):
    assert worker.execute_model(SimpleNamespace()) is None
    worker.serve("a", PROMPT)
    assert len(worker.notes) == 1
    assert read_traffic(worker.path.parent) is None


@pytest.mark.parametrize("keep", [Keep.SHAPES, Keep.FULL])
def test_only_full_keeps_content_and_both_replay_its_shape(tmp_path, keep):
    worker = StandInWorker(tmp_path, keep)
    content = {
        "stop": ["secret"],
        "stop_token_ids": [987654],
        "logit_bias": {987654: 1},
    }
    schema = SimpleNamespace(json={"title": "secret"})
    worker.add("secret", [987654] * 40, structured_outputs=schema, extra_args={"secret": 1}, **content)
    worker.stall()
    traffic = traffic_of(worker)
    save_traffic(traffic, tmp_path)
    assert TRAFFIC.load(tmp_path / REQUESTS) == traffic
    for path in (worker.path, tmp_path / REQUESTS):
        assert [mark in path.read_bytes() for mark in (b"secret", b"[987654")] == [keep is Keep.FULL] * 2
    (request,) = batch_workload(traffic).waves[0].requests
    sent = request.payload
    assert {name: len(sent[name]) for name in (*content, "prompt")} == {
        **dict.fromkeys(content, 1),
        "prompt": 40,
    }
    assert (list(sent["structured_outputs"]), "ignore_eos" in sent) == (["json"], False)
    assert (sent["prompt"] == [987654] * 40) == request.private == (keep is Keep.FULL)


def test_the_file_is_the_same_whatever_the_tokens_are(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "time", SimpleNamespace(time=lambda: 1.0))
    files = set()
    for offset in (0, 100):
        worker = StandInWorker(tmp_path)
        worker.serve("a", range(offset, offset + 300))
        worker.serve("b", [*range(offset, offset + 70), *[5] * 30])
        files.add(worker.path.read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize("seed", range(5))
def test_made_up_prompts_share_the_blocks_that_the_real_ones_shared(worker, seed):
    rng, real = random.Random(seed), [[]]
    for number in range(12):
        real.append(
            rng.choice(real)[: rng.randrange(700)] + rng.choices(range(10**6), k=rng.randrange(1, 300))
        )
        worker.serve(str(number), real[-1], steps=1)
    made = [request.payload["prompt"] for request in recent_workload(traffic_of(worker)).waves[0].requests]
    assert list(map(len, made)) == list(map(len, real[1:]))
    for end in (16, 128, 256, 512):

        def sharing(prompts, end=end):
            return [[len(a) >= end and a[:end] == b[:end] for b in prompts] for a in prompts]

        assert sharing(made) == sharing(real[1:])


def test_a_replay_keeps_the_times_but_for_the_servers_rests(worker, monkeypatch):
    clock = SimpleNamespace(time=None)
    monkeypatch.setattr(writer, "time", clock)
    for now, begins, ends in ((10, "a", ""), (14, "b", ""), (15, "", "ab"), (90, "c", "")):
        clock.time = lambda now=now: now
        worker.finish(*ends)
        for name in begins:
            worker.add(name, PROMPT)
        worker.step()
    assert [request.at for request in recent_workload(traffic_of(worker)).waves[0].requests] == [0, 4, 6]


def test_a_new_parameter_sets_a_batch_apart_and_its_request_joins_the_others(worker):
    worker.serve("before", PROMPT, temperature=0.7, top_k=5)
    worker.add("running", PROMPT, temperature=0.7)
    worker.step()
    worker.add("rare", PROMPT, cached=32, temperature=0.7, min_p=0.1, top_k=5)
    worker.stall()
    traffic = traffic_of(worker)
    first = traffic.batch.differences[0]
    assert (first.traits, first.requests, first.passed, first.steps) == (("min_p",), ("request-3",), 0, 4)
    sent = [(r.name, r.size, r.joins) for r in batch_workload(traffic).waves[0].requests]
    assert sent == [("request-2", 40, False), ("request-3-prefix", 33, False), ("request-3", 40, True)]


def test_two_kinds_that_had_passed_only_apart_set_a_batch_apart(worker):
    for temperature in (0.0, 0.7):
        worker.add("a", PROMPT, temperature=temperature)
        worker.step()
        worker.serve("b", PROMPT, temperature=temperature)
        worker.finish("a")
        worker.step()
    worker.add("c", PROMPT)
    worker.add("d", PROMPT, temperature=0.7)
    worker.stall()
    assert set(apart(worker)[0]) == {"greedy", "sampled"}


def test_a_chunk_and_a_size_set_a_batch_apart_and_a_usual_batch_has_nothing(worker):
    worker.serve("a", PROMPT)
    worker.add("b", PROMPT)
    late = worker.step(late=True)
    assert apart(worker) == []
    late.get_output()
    worker.finish("b")
    worker.add("c", range(500))
    worker.stall(chunk=200)
    assert apart(worker) == [("chunked_prefill",), ("most_tokens",), ("longest_context",)]


@pytest.mark.parametrize(
    "line",
    [
        "Request a details: prompt: 'it\\'s secret', prompt_token_ids: [987, 654], shape: None.",
        'Generated response a: output: "it\'s secret", output_token_ids: [987], finish_reason: None',
        "SamplingParams(stop=['a]', 'secret'], stop_token_ids=[987], bad_words=['secret'], seed=None",
        "StructuredOutputsParams(json={'a': {'b': '}'}, 'secret': 1}, regex='secret', choice=None",
        "{'msg': 'bad', 'input': {'messages': [{'content': 'secret'}]}, 'url': None",
        "None before prompt: 'a secret that is cut sh",
    ],
)
def test_content_is_taken_out_of_the_log_and_the_rest_stays(line):
    kept = without_content(line)
    assert [word in kept for word in ("secret", "987", "None")] == [False, False, True]


def test_a_line_without_content_is_left_as_it_is():
    line = "SamplingParams(stop=[], temperature=0.7), prompt_token_ids_len=5, prompt throughput: 1.0"
    assert without_content(line) == line


def test_bad_words_are_sent_again_in_a_chat_since_a_completion_would_drop_them(worker):
    worker.serve("a", PROMPT, bad_words=["secret", "other"], logprobs=2)
    (request,) = recent_workload(traffic_of(worker)).waves[0].requests
    assert (request.chat, request.body["top_logprobs"], len(request.body["bad_words"])) == (True, 2, 2)
    assert "secret" not in str(request.payload)
