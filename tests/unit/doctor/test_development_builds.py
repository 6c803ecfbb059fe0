"""Reports of nightly images and shallow clones, whose version of vllm-ascend says little."""

import pytest

from testkit.npu_smi import table

NIGHTLY = "0.19.1rc2.dev1637+gabcdef123"


def report(
    plugin=NIGHTLY, vllm="0.29.0", torch="2.10.0", npu="2.10.0.post4", cann="9.1.0", family="A2", env=""
):
    triton = "" if family == "310P" else "[pip3] triton-ascend==3.2.2\n"
    return (
        f"PyTorch version: {torch}\nPython version: 3.12.3\n[pip3] torch_npu=={npu}\n{triton}"
        f"vLLM Version: {vllm}\nvLLM Ascend Version: {plugin} (git sha: abcdef123)\n\n"
        f"ENV Variables:\nASCEND_HOME_PATH=/c\nATB_HOME_PATH=/a\n{env}\n\nNPU:\n{table(family)}\n"
        f"CANN:\nversion={cann}\n"
    )


def problems(result):
    return [(f.severity.value, f.id) for f in result.findings if f.severity in ("error", "warning")]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"family": "310P"},
        {"plugin": "0.1.dev1+gabc", "family": "310P"},
        {"vllm": "0.1.dev1+gabc", "env": "VLLM_VERSION=0.29.0"},
        {"torch": "2.13.0", "npu": "2.13.0.post1", "cann": "9.2.1"},
        {"env": "VLLM_ASCEND_ADDED_LAST_NIGHT=1"},
    ],
    ids=str,
)
def test_a_healthy_build_is_taken_for_the_release_of_its_vllm(examine, changes):
    result = examine(report(**changes))
    assert problems(result) == []
    assert "0.29.0rc1" in next(f.title for f in result.findings if f.id == "development-build")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"vllm": "0.1.dev1"}, []),
        ({"vllm": "0.33.0", "torch": "2.13.0", "npu": "2.13.0"}, []),
        ({"vllm": "0.35.0"}, [("warning", "cann-version"), *[("warning", "package-version")] * 3]),
        ({"torch": "2.11.0"}, [("error", "torch-pair-differs")]),
        ({"vllm": "0.34.0", "family": "310P"}, [("warning", "310p-sampling-hang")]),
        ({"env": "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS=60"}, [("warning", "execute-timeout-overridden")]),
        ({"plugin": "0.30.0rc1", "vllm": "0.30.0"}, []),
        ({"plugin": "0.30.0rc2", "vllm": "0.30.0", "cann": "9.2.0"}, []),
    ],
    ids=str,
)
def test_faults_rules_and_packages_go_by_that_release(examine, changes, expected):
    assert problems(examine(report(**changes))) == expected


def test_a_build_that_lags_its_vllm_is_not_told_to_downgrade(examine):
    (finding,) = (f for f in examine(report("0.23.1.dev6", "0.24.0")).findings if f.is_error)
    assert finding.id == "vllm-mismatch-dev-build"
    assert "0.23" not in finding.fix
