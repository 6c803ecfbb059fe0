"""Reports of an environment: alone, inside an issue, and from several nodes."""

import json
from pathlib import Path

import pytest

from ascend_cli.errors import UsageError
from tests.support.cli import ascend
from tests.support.npu_smi import table
from tests.support.stand_in_host import stand_in_host

CASES = Path(__file__).parent / "cases"


def report(family="A2", variables="", **changes):
    packages = {
        "torch": "2.10.0+cpu",
        "torch_npu": "2.10.0.post4",
        "vllm": "0.23.0+empty",
        "vllm_ascend": "0.23.0",
    }
    listed = "".join(f"[pip3] {name}=={version}\n" for name, version in {**packages, **changes}.items())
    return (
        f"PyTorch version: {changes.get('torch', '2.10.0')}\n{listed}\nENV Variables:\nASCEND_HOME_PATH=/c\n"
        f"ATB_HOME_PATH=/a\n{variables}\n\nNPU:\n{table(family)}\nCANN:\nversion=9.1.0\n"
    )


def problems(result):
    return [
        (finding.severity.value, finding.id)
        for finding in result.findings
        if finding.severity in ("error", "warning")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (report(), []),
        (report(vllm="0.61.0", vllm_ascend="0.61.0rc1"), []),
        (report(triton="3.2.0", triton_ascend="3.2.2"), []),
        (report(variables="SOC_VERSION=910b"), []),
        (report(vllm="0.22.1"), [("error", "vllm-mismatch")]),
        (report(vllm="0.23.1.dev5"), [("warning", "vllm-mismatch")]),
        (report(vllm="0.25.0", vllm_ascend="0.23.1.dev400"), [("warning", "vllm-mismatch-dev-build")]),
        (report(torch="2.11.0"), [("error", "package-version")]),
        (report(variables="VLLM_VERSION=0.18.0"), [("error", "stale-vllm-version")]),
        (report("A3", "SOC_VERSION=ascend910b1"), [("error", "built-for-another-family")]),
        (report("910A"), [("error", "chip-unsupported")]),
        (report().replace("ATB_HOME_PATH", "X"), [("warning", "nnal-env-not-set")]),
    ],
    ids=range(12),
)
def test_reports(examine, text, expected):
    assert problems(examine(text)) == expected


def test_an_unknown_newer_release_is_not_known(examine):
    result = examine(report(vllm="0.61.0", vllm_ascend="0.61.0rc1"))
    assert (result.status, result.findings[0].id) == (0, "release-not-known")


def test_pip_list_and_a_table_in_two_files_are_one_machine(examine):
    listed = "Package      Version\ntriton       3.6.0\nvllm         0.23.0 /w/vllm\nvllm_ascend  0.23.0\n"
    assert problems(examine(listed, table("310P"))) == [("error", "triton-installed-on-310p")]


@pytest.mark.parametrize(
    ("log", "order"),
    [
        ("aicore_timeout_507014", ["driver-too-old", "aicore-timeout"]),
        ("npu_oom", ["npu-oom", "driver-too-old"]),
    ],
)
def test_in_an_issue_the_environment_leads_only_where_it_explains_the_log(examine, log, order):
    environment, logged = (CASES / "envs/old_driver.txt").read_text(), (CASES / f"logs/{log}.log").read_text()
    issue = f"### Your current environment\n```text\n{environment}```\n### Describe the bug\n```\n{logged}```"
    assert problems(examine(issue)) == [("error", name) for name in order]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    host = stand_in_host(tmp_path_factory.mktemp("node"), "A2")
    env = {**host.env, "HCCL_IF_IP": "192.0.2.1", "HCCL_BUFFSIZE": "1024", "VLLM_API_KEY": "hunter2hunter2"}
    result = ascend("doctor", "--json", "--python", host.python, env=env)
    assert result.status == 0, result.stdout
    assert "hunter2" not in result.stdout
    return lambda node: result.stdout.replace("192.0.2.1", f"192.0.2.{node}")


def test_like_nodes_agree_although_their_addresses_differ(examine, saved):
    result = examine(saved(1), json.dumps(json.loads(saved(2)), indent=2, sort_keys=True).encode("utf-16"))
    assert (result.status, [finding.id for finding in result.findings]) == (0, ["nodes-agree"])


def test_the_odd_node_is_named_first(examine, saved):
    odd = (
        saved(3)
        .replace('"cann": "9.1.0"', '"cann": "9.0.1"')
        .replace('"HCCL_BUFFSIZE"', '"HCCL_CONNECT_TIMEOUT"')
    )
    result = examine(saved(1), saved(2), odd)
    assert [(finding.severity, finding.title) for finding in result.findings] == [
        ("error", "The nodes differ in the version of cann: 9.0.1 / 9.1.0"),
        ("error", "The nodes differ in HCCL_BUFFSIZE: - / 1024"),
        ("warning", "The nodes differ in HCCL_CONNECT_TIMEOUT: 1024 / -"),
    ]
    assert result.findings[0].evidence.splitlines()[0].endswith("file2: 9.0.1")


def test_results_gathered_into_one_file_and_a_copied_address(examine, saved):
    assert problems(examine(f"node1: {saved(1)}node2: {saved(1)}")) == [("error", "nodes-share-address")]


def test_a_nodes_own_error_is_shown_with_its_name(examine, saved):
    broken = json.loads(saved(2))
    broken["findings"][0] |= {"id": "chip-health", "severity": "error", "title": "Not healthy"}
    first = examine(saved(1), json.dumps(broken)).findings[0]
    assert first.title.endswith("file1: Not healthy")


def test_two_reports_are_compared_too(examine):
    assert ("error", "nodes-differ-hardware") in problems(examine(report("A2"), report("A3")))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda text: text[:-50], "cut short"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "schema 2"),
    ],
)
def test_a_result_that_cannot_be_read_is_refused(examine, saved, change, said):
    with pytest.raises(UsageError, match=said):
        examine(saved(1), change(saved(2)))
