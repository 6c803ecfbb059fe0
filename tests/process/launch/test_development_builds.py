"""Planning for, and examining, an installed vllm-ascend that has no entry."""

import json

import pytest

from ascend_cli.knowledge.releases import RELEASES, known_release
from ascend_cli.launch.config_schema import stored_config_schema
from testkit.cli import ascend
from testkit.launch_fixtures import CONFIG
from testkit.stand_in_host import stand_in_host

NIGHTLY = "0.19.1rc2.dev1637+gabcdef123"


@pytest.fixture
def host(tmp_path):
    host = stand_in_host(tmp_path / "host", "A2")
    host.write("model/config.json", json.dumps(CONFIG))
    return host


def plan(host, *words):
    answer = ascend("serve", host.root / "model", "--dry-run", "--json", *words, env=host.env)
    assert answer.status == 0, answer
    return answer.json


def installed_plan(host, plugin, vllm):
    host.install("vllm-ascend", plugin)
    host.install("vllm", vllm)
    return plan(host, "--python", host.python)


def test_a_nightly_image_is_planned_as_the_release_of_its_vllm_and_is_healthy(host):
    nightly = installed_plan(host, NIGHTLY, "0.29.0+empty")
    examined = ascend("doctor", "--json", "--python", host.python, env=host.env)
    assert [f["id"] for f in examined.json["findings"] if f["severity"] in ("error", "warning")] == []
    tagged = installed_plan(host, "0.29.0rc1", "0.29.0+empty")
    assert (nightly["engine"], nightly["warnings"], nightly["fallbacks"]) == ("0.29.0rc1", [], {})
    assert nightly["argv"] == tagged["argv"]


def test_the_source_dates_a_build_whose_vllm_has_no_version_either(host):
    keys = stored_config_schema(known_release("0.26.0rc1")).keys
    reads = "".join(f"additional_config.get({key!r})\n" for key in keys)
    host.write("site-packages/vllm_ascend/ascend_config.py", f"{reads}# ascend_log_path\n")
    planned = installed_plan(host, "0.1.dev1+gabc", "0.1.dev1+gdef")
    assert (planned["engine"], planned["warnings"]) == ("0.26.0rc1", [])


def test_an_unknown_newer_release_is_planned_like_the_newest_with_one_warning(host):
    newest = installed_plan(host, RELEASES[0].version, RELEASES[0].vllm)
    installed = installed_plan(host, "0.61.0rc1", "0.61.0")
    named = plan(host, "--soc", "910b3", "--engine", "0.61.0rc1")
    assert installed["argv"] == newest["argv"]
    for planned in (installed, named):
        assert (planned["engine"], len(planned["warnings"])) == ("0.61.0rc1", 1)


def test_a_build_has_the_features_that_its_own_source_shows(host):
    host.write("site-packages/vllm_ascend/worker/worker.py", "from vllm_ascend.worker.v2 import model_runner")
    host.install("vllm-ascend", NIGHTLY)
    host.install("vllm", "0.30.0")
    old_runner = ("--env", "VLLM_USE_V2_MODEL_RUNNER=0", "--python", host.python)
    answer = ascend("serve", host.root / "model", "--dry-run", *old_runner, env=host.env)
    assert answer.status == 2
    assert "v2-runner-only" in answer.stderr


@pytest.mark.parametrize(
    ("plugin", "severity"), [(NIGHTLY, "warning"), ("0.29.0rc1", "warning"), ("0.28.0rc1", "error")]
)
def test_a_call_that_does_not_fit_is_an_error_only_beside_another_vllm(host, plugin, severity):
    host.write("site-packages/vllm/draw.py", "def draw(seed=0): pass\ndef step(): draw(seed=1)")
    host.write(
        "site-packages/vllm_ascend/__init__.py", "import vllm.draw\ndef ours(): pass\nvllm.draw.draw = ours"
    )
    host.install("vllm-ascend", plugin)
    host.install("vllm", "0.29.0")
    findings = ascend("doctor", "--json", "--soc", "910b3", "--python", host.python, env=host.env).json[
        "findings"
    ]
    assert [f["severity"] for f in findings if f["id"] == "api-drift-signature"] == [severity]
