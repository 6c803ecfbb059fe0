import re

import pytest
import yaml

from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.load import Language
from ascend_cli.logs.explain import log_findings
from ascend_cli.logs.matching import scanner_for
from testkit.paths import CASE_DATA

SAMPLES = yaml.safe_load((CASE_DATA / "knowledge/signatures.yaml").read_text())
KNOCK_ON = (
    "\n(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above."
    "\n[ERROR] 2026-02-27-08:13:21 (PID:1, Device:-1, RankID:-1) ERR99999 UNKNOWN applicaiton exception\n"
)


@pytest.fixture(scope="module", params=Language)
def findings_in(request):
    knowledge = knowledge_base.bundled(request.param)
    scanner = scanner_for(knowledge)
    return lambda text: log_findings([scanner.scan("log", [text.encode()])], knowledge)


@pytest.mark.parametrize("expected", SAMPLES)
def test_each_signature_is_the_only_error_in_its_text(expected, findings_in):
    for text in SAMPLES[expected]:
        errors = [finding for finding in findings_in(text + KNOCK_ON) if finding.severity == "error"]
        assert [finding.id for finding in errors] == [expected]
        assert not re.search(r"\{[a-z_]+\}|\[\[", errors[0].title + errors[0].cause + errors[0].fix)


def test_every_signature_of_an_error_has_a_sample(knowledge):
    errors = {s.id for s in knowledge.signatures.values() if s.role != "harmless" and s.severity == "error"}
    assert errors == set(SAMPLES)


def test_the_knowledge_is_whole(knowledge):
    tables = (knowledge.signatures, knowledge.rules, knowledge.advice, knowledge.code_groups)
    for entry in (entry for table in tables for entry in table.values()):
        assert set(entry.explains) <= {*knowledge.signatures, "unknown-failure"}, entry.id
        names = [
            set(re.findall(r"\{[a-z_]+\}", wording.model_dump_json())) for wording in (entry.en, entry.zh)
        ]
        assert names[0] == names[1], entry.id
        assert re.search("[\u4e00-\u9fff]", entry.zh.title), entry.id


@pytest.mark.parametrize(
    "spelling",
    [
        "error code is {}",
        "error code:{}",
        "runtime result = {}",
        "ErrCode={}",
        "errno[{}]",
        "ret = {}",
        "retCode is {}",
        "failed: {}",
        "报错{}",
    ],
)
def test_every_spelling_of_a_code(spelling, findings_in):
    assert findings_in(f"call {spelling.format(507042)}.\n")[0].id == "cann-error-507042"


@pytest.mark.parametrize(
    "line",
    [
        "(Worker pid=507015) INFO 01-06 08:12:50 [worker.py:1] GPU KV cache size: 507015 tokens",
        "INFO 01-06 08:12:50 [logger.py:49] Received request cmpl-1: prompt: 'why NPU out of memory?'",
        "INFO 01-06 08:12:50 [api.py:1] status 5070151, took 507015.2 ms",
        "WARNING 01-06 08:12:50 [x.py:1] optional part is off: No module named 'vllm.extras'",
        "WARNING 01-06 08:12:50 [x.py:1] This can cause `OSError: [Errno 24] Too many open files`",
        "/x/y.py:3: UserWarning: RuntimeError: ignored",
        "    raise ValueError(message)",
    ],
)
def test_lines_that_only_look_like_errors(line, findings_in):
    assert findings_in(f"{line}\n") == []


def test_timeouts_are_marked(knowledge, findings_in):
    tables = (knowledge.signatures, knowledge.rules, knowledge.advice, knowledge.code_groups)
    assert {entry.id for table in tables for entry in table.values() if entry.timeout} == {
        *("hccl-connect-timeout", "hccl-notify-timeout", "task-timeout", "vector-core-timeout"),
        *("aicore-timeout", "stream-sync-timeout", "timeout", "execute-timeout-overridden"),
        *("engine-start-timeout", "nodes-did-not-meet", "ray-step-timeout"),
    }
    assert findings_in(f"{SAMPLES['task-timeout'][0]}\n")[0].timeout
    assert not findings_in(f"{SAMPLES['triton-on-310p'][0]}\n")[0].timeout


@pytest.mark.parametrize(
    ("function", "word"),
    [
        ("create_weights", "--tensor-parallel-size"),
        ("process_weights_after_loading", "--tensor-parallel-size"),
        ("_allocate_kv_cache_tensors", "kv_cache"),
        ("profile_run", "--limit-mm-per-prompt"),
        ("capture_model", "--enforce-eager"),
        ("_execute_mm_encoder", "encoder"),
        ("_get_prompt_logprobs_dict", "logprobs"),
        ("wake_up", "wake_up"),
    ],
)
def test_the_advice_on_memory_follows_what_asked_for_it(function, word, findings_in):
    error = "RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB\n"
    (found,) = findings_in(f'  File "/w/a.py", line 1, in {function}\n    f()\n{error}')
    assert found.id == "npu-oom"
    assert word in found.fix
    assert word not in findings_in(error)[0].fix


@pytest.mark.parametrize(
    ("line", "garbled"),
    [
        ("!!!!!!!!!!!!", True),
        ('{"message": {"content": "So!!!!!!!!!!!!!!"}}', True),
        ('{"text": " the the the the the the", "finish_reason": "length"}', True),
        ("Prompt: 'Hi', Generated text: 'no no no no no no no'", True),
        ('{"text": " The sky is blue!", "finish_reason": "length"}', False),
        ("Prompt: 'Hi', Generated text: ' there, how are you?'", False),
        ("!!!!!!!!!! Interrupted by the user !!!!!!!!!!", False),
    ],
)
def test_a_garbled_answer_is_a_warning(line, garbled, findings_in):
    found = [(finding.id, finding.severity) for finding in findings_in(f"{line}\n")]
    assert found == ([("output-degenerate", "warning")] if garbled else [])


def test_drafts_that_are_never_accepted(findings_in):
    line = "INFO 01-06 08:12:50 [metrics.py:1] SpecDecoding metrics: Avg Draft acceptance rate: {}%\n"
    assert [finding.id for finding in findings_in(line.format("0.0") * 3)] == ["drafts-never-accepted"]
    assert findings_in(line.format("0.0") + line.format("70.0") * 3) == []


@pytest.mark.parametrize(
    "text",
    [
        "  Link requires a different Python (3.11.9 not in: '>=3.12'): https://index.example/odd.whl",
        "frame #3: halOdd + 0x10 (0xffff in /usr/local/Ascend/driver/lib64/driver/libascend_hal.so)",
        "RuntimeError: NPU function error: aclrtMemcpy, error code is 507899",
        "NotImplementedError: CPU MLA only supports decoder self-attention.",
        "AttributeError: module 'triton' has no attribute 'next_power_of_2'",
        "RuntimeError: NPU function error: AclmdlRICaptureEnd, error code is 107025",
    ],
)
def test_a_line_with_several_causes_gets_none_as_known(text, findings_in):
    assert not {finding.certainty for finding in findings_in(f"{text}\n")} & {"verified", "stated"}


def test_a_missing_name_of_vllm_sends_no_build_to_an_older_version(findings_in):
    assert not re.search(r"\d\.\d", findings_in(f"{SAMPLES['vllm-import-drift'][0]}\n")[0].fix)


def test_the_probe_for_torchcodec_does_not_hide_a_later_failure(findings_in):
    probe = "ModuleNotFoundError: No module named 'torchcodec'\n"
    assert "odd" in findings_in(f"{probe}RuntimeError: odd{KNOCK_ON}")[0].title
    assert findings_in(f"(Worker pid=3) ERROR 01-06 08:12:50 [x.py:1] {probe}")[0].id == "module-missing"
