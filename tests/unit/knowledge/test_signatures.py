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
