import pytest

from testkit.npu_smi import table
from testkit.paths import CASE_DATA

CASES = CASE_DATA / "doctor"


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
        (report(vllm="0.25.0", vllm_ascend="0.23.1.dev400"), []),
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


def test_two_reports_are_compared_too(examine):
    assert ("error", "nodes-differ-hardware") in problems(examine(report("A2"), report("A3")))
