"""Which error comes first, what is folded into it, and what is said when no signature fits."""

import gc
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.text import BLOCK_BYTES, read_blocks
from ascend_cli.doctor.files import examine_files
from ascend_cli.logs.explain import explain, log_findings
from ascend_cli.logs.matching import scanner_for
from ascend_cli.logs.scan import Scanner

STARTED = "INFO:     Application startup complete.\n"
SERVED = 'INFO:     127.0.0.1:5011 - "POST /v1/completions HTTP/1.1" 200 OK\n'
DEAD = "ERROR 01-06 08:13:16 [async_llm.py:704] vllm.v1.engine.exceptions.EngineDeadError: See above.\n"
OOM = "RuntimeError: NPU out of memory. Tried to allocate 2.57 GiB\n"


def code(number, rank=0):
    return f"[rank{rank}]: RuntimeError: ACL stream synchronize failed, error code:{number}\n"


def errors(result):
    return [finding.id for finding in result.findings if finding.severity == "error"]


def test_ranks_that_repeat_or_wait_are_folded_into_the_one_that_failed(examine):
    result = examine(
        code(507046, 1) + "".join(code(507015, rank) for rank in range(40)) + code(507011, 3) + DEAD
    )
    assert errors(result) == ["aicore-exception"]
    first = result.findings[0]
    assert first.count == 40
    assert first.evidence.startswith("line 2: ")
    assert all(word in " ".join(first.knock_on) for word in ("507046", "507011", "EngineDeadError"))


def test_a_failed_restart_does_not_hide_the_first_failure(examine):
    text = (
        code(507015)
        + SERVED * 50
        + "ValueError: Free memory on device (1/60 GiB) on startup is less than desired\n"
    )
    assert errors(examine(text)) == ["aicore-exception", "memory-in-use"]


def test_an_asynchronous_error_doubts_its_operator_and_gives_the_bisect_line(examine):
    text = (
        "INFO Initializing a V1 LLM engine (v0.23.0) with config: model='/models/my model; ls', dtype=half\n"
    )
    first = examine(text + code(507046) + "The current working operator name is aclnnDiv.\n").findings[0]
    assert "(aclnnDiv) is where the error was noticed, and may be innocent" in first.cause
    assert "ascend bisect '/models/my model; ls' --" in first.fix


def test_across_files_the_earliest_error_is_first(examine):
    plog = (
        "[ERROR] RUNTIME(9,python):2026-07-11-15:11:0{}.293.967 [api.cc:1] sync failed, runtime result = {}\n"
    )
    first = examine(plog.format(9, 507011), plog.format(5, 507035), "[INFO] nothing\n").findings[0]
    assert first.id == "vector-core-exception"
    assert "file1:1: " in first.evidence


@pytest.mark.parametrize(
    ("text", "first_error"),
    [
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'experts'\n" + DEAD,
            "KeyError: 'experts'",
        ),
        (STARTED + "zmq.error.ZMQError: No such device\n" + STARTED + SERVED, "ZMQError"),
        ("KeyError: 'x'\n" + SERVED * 9 + "TimeoutError: RPC call to execute_model timed out.\n", "KeyError"),
        ("run.sh: line 3:  4242 Killed                  vllm serve m\n", "Killed"),
        ("Segmentation fault (core dumped)\n", "Segmentation fault"),
        ("!!!!!!! Segfault encountered !!!!!!!\n" + DEAD, "Segfault"),
        ("ERROR 01-06 08:00:00 [llm.py:7]     outputs = await core.get()\n" + DEAD, "EngineDeadError"),
        ("vllm: error: unrecognized arguments: --tp 2\n", "unrecognized arguments"),
        (
            "[ERROR] GE(9,python):2026-07-11-15:11:05.293.967 [x.cc:1] never seen before\n",
            "never seen before",
        ),
        (STARTED + SERVED.replace("200 OK", "500 Internal Server Error"), "500 Internal"),
        (STARTED + DEAD, "EngineDeadError"),
        (code(599999), "599999"),
    ],
)
def test_an_unknown_failure_is_unknown_and_shows_its_first_error(examine, text, first_error):
    result = examine(text)
    assert result.status == 1
    assert "unknown-failure" in (result.findings[0].id, *result.findings[0].aliases)
    assert result.findings[0].certainty != "verified"
    assert first_error in result.findings[0].evidence


def test_torch_npus_class_of_an_unknown_error_is_spelled_out(examine):
    text = (
        "RuntimeError: odd\n[ERROR] 2025-01-01-01:01:01 (PID:9, Device:0, RankID:-1) ERR01007 OPS feature\n"
    )
    assert "ERR01007 (operators: not supported)" in examine(text).findings[0].cause


def test_an_error_that_start_up_survived_is_a_warning(examine):
    result = examine("ERROR 01-06 08:00:00 [x.py:1] optional part failed\n" + STARTED)
    assert (result.status, result.findings[0].id) == (0, "unknown-error-survived")


def test_waiting_for_a_compilation_is_no_error_once_the_server_is_up(examine):
    waiting = "INFO No available shared memory broadcast block found in 60 seconds.\n"
    assert examine(waiting * 5 + STARTED).status == 0
    assert errors(examine(STARTED + waiting * 5)) == ["worker-not-answering"]


def test_a_lone_copy_during_capture_in_plog_is_only_a_warning(examine):
    result = examine(
        "[ERROR] RUNTIME(9,python):2026-07-11-15:11:05.293.967 rtMemcpy:ErrCode=107030\n" + STARTED
    )
    assert (result.status, result.findings[0].id) == (0, "capture-copy-logged")


def test_a_log_with_no_error_is_healthy_only_if_the_server_ran(examine):
    stalled = (
        "INFO Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0 tokens/s, "
        "Running: 3 reqs, Waiting: 0 reqs\n"
    )
    results = [examine(text) for text in (SERVED, "Loading weights\n", STARTED + stalled)]
    assert [(r.status, r.findings[0].id) for r in results] == [
        (0, "no-error-found"),
        (3, "nothing-recognised"),
        (3, "no-progress"),
    ]


def test_keys_do_not_reach_the_findings(examine):
    result = examine("ValueError: cannot use --api-key hunter2hunter2 with hf_" + "a" * 34 + "\n")
    assert "ValueError" in result.findings[0].title
    assert "hunter2" not in repr(result)
    assert "hf_a" not in repr(result)


@pytest.mark.parametrize("before", [0, 3000, 2 * BLOCK_BYTES - 20, 5 * BLOCK_BYTES])
def test_an_error_is_found_anywhere_in_one_huge_line(examine, before):
    result = examine(("x error " * BLOCK_BYTES)[:before] + " " + OOM.strip() + " y" * BLOCK_BYTES)
    assert errors(result) == ["npu-oom"]
    assert "NPU out of memory" in result.findings[0].evidence
    assert len(result.findings[0].evidence) < 1500


def test_an_error_behind_a_progress_bar_is_quoted_without_it(examine):
    assert examine("Capturing:  61%|###|\r" * 500 + OOM).findings[0].evidence == f"line 1: {OOM.strip()}"


@pytest.mark.parametrize(
    ("pattern", "match", "other"),
    [
        ("hcclRet -> 4", "hcclRet -> 4", "hcclRet -> 6"),
        ("code:507015", "error code:507015 pid 123456", "error code:123456 pid 507015"),
        ("exit status {status:1[0-9]}", "exit status 11", "exit status 21"),
        ("worker {name} died", "worker 3 died", "worker  died"),
    ],
)
def test_lines_that_differ_only_in_digits_are_told_apart(pattern, match, other):
    for first, second, line in ((match, other, 1), (other, match, 2)):
        scan = Scanner([pattern], [], []).scan("log", [f"{first}\n{second}\n".encode()])
        assert [hit.line for _, hit in scan.hits([pattern])] == [line]


def test_each_hccl_code_is_counted_as_itself(examine):
    text = "RuntimeError: hcclRet -> 4\n" + SERVED * 300 + "RuntimeError: hcclRet -> 6\n"
    first = examine(text).findings[0]
    assert (first.id, first.count) == ("hccl-error-4", 1)


def test_a_chinese_pattern_is_found_in_a_gb18030_log(tmp_path):
    (tmp_path / "log").write_bytes((SERVED * 9000 + "ERROR 状态 507\n").encode("gb18030"))
    scan = Scanner(["状态"], [], []).scan("log", read_blocks(tmp_path / "log"))
    assert [hit.text for _, hit in scan.hits(["状态"])] == ["ERROR 状态 507"]


def test_memory_does_not_grow_with_the_number_of_errors(knowledge):
    scanner = scanner_for(knowledge)

    def peak(blocks):
        words = (str(number).translate(str.maketrans("0123456789", "abcdefghij")) for number in range(10**9))
        lines = (
            b"".join(f"INFO error {next(words)}\n".encode() for _ in range(500)) + OOM.encode()
            for _ in range(blocks)
        )
        # tracemalloc does not see the tuples that Python reuses from its free lists. A collection empties
        # those lists, so that the second run does not get 200 KB for free from the first.
        gc.collect()
        tracemalloc.start()
        scanner.scan("log", lines)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(18) < 1.2 * peak(9)


@pytest.fixture(scope="module")
def scanner(knowledge):
    return scanner_for(knowledge)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([STARTED, SERVED, "\r", "\x1b[0m", "INFO error 507015\n", "\n", "模型\n"]),
        max_size=30,
    ),
    st.integers(0, 30),
    st.integers(1, 300),
)
def test_neither_noise_nor_the_cut_of_blocks_moves_an_error(knowledge, scanner, noise, place, size):
    before = "".join(noise[:place])
    data = (before + OOM + "".join(noise[place:])).encode()
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    found = log_findings([scanner.scan("log", blocks)], knowledge)
    oom = next(finding for finding in found if finding.id == "npu-oom")
    assert oom.evidence.startswith(f"line {before.count(chr(10)) + 1}: ")


def test_a_run_folder_is_read_with_its_verdict(tmp_path, knowledge):
    (tmp_path / "engine.log").write_text(STARTED)
    (tmp_path / "empty.log").touch()
    (tmp_path / "result.json").write_text(json.dumps({"verdict": "hang", "suspects": ["aten::exponential_"]}))
    assert "hang; suspects: aten::exponential_" in examine_files([str(tmp_path)], knowledge).findings[0].title
    (tmp_path / "debug/plog").mkdir(parents=True)
    (tmp_path / "debug/plog/plog-9_2026.log").write_text(code(507015))
    assert errors(examine_files([str(tmp_path)], knowledge)) == ["aicore-exception", "run-failed"]


@pytest.mark.parametrize(
    ("launch", "known"),
    [
        ({}, True),
        ({"engine": "0.23.0"}, False),
        ({"engine": "no version"}, False),
        ({"soc": "Ascend910B3"}, False),
        ({"fallbacks": {"aten::exponential_": "host"}}, False),
    ],
)
def test_a_runs_suspect_is_matched_with_the_faults_known_for_its_launch(tmp_path, knowledge, launch, known):
    (tmp_path / "engine.log").write_text(STARTED)
    (tmp_path / "result.json").write_text(json.dumps({"verdict": "hang", "suspects": ["aten::exponential_"]}))
    (tmp_path / "launch.json").write_text(json.dumps({"soc": "Ascend310P3", "engine": "0.18.0rc1", **launch}))
    assert errors(examine_files([str(tmp_path)], knowledge)) == [
        *["310p-sampling-hang"] * known,
        "run-failed",
    ]


def test_explain_never_raises(tmp_path, monkeypatch):
    assert explain(tmp_path / "none.log") == []
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "ascend/doctor").mkdir(parents=True)
    (tmp_path / "ascend/doctor/broken.yaml").write_text("version: [")
    (tmp_path / "engine.log").write_text(OOM)
    assert [finding.severity for finding in explain(tmp_path / "engine.log")] == ["error", "skipped"]
