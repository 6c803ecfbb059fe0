"""A release and a known fault are added through files alone."""

import shutil

from testkit.cli import ascend
from testkit.paths import ROOT

RELEASE = """\
- version: "0.99.0"
  made_for: {vllm: "0.99.0", cann: "9.9.0", torch: "2.20.0", torch_npu: "2.20.0", python: ">=3.10"}
  features: [current_flags, default_graphs, full_and_piecewise]
  virtual_pythons: ["3.12"]
"""
FAULT = """\
version: 1
faults:
- id: our-swiglu
  workaround: {fallbacks: {"npu::npu_swiglu": torch}}
  source: our runbook
  en: {title: SwiGLU overflows}
"""


def test_a_release_takes_one_entry_and_its_pins(config_model, tmp_path):
    package = shutil.copytree(ROOT / "ascend_cli", tmp_path / "ascend_cli")
    with (package / "knowledge/data/releases/releases.yaml").open("a") as file:
        file.write(RELEASE)
    shutil.copytree(package / "launch/pins/0.23.0", package / "launch/pins/0.99.0")
    words = ("serve", config_model, "--virtual", "910b3", "--engine", "0.99.0", "--dry-run", "--json")
    result = ascend(*words, env={"PYTHONPATH": str(tmp_path)})
    assert result.status == 0, result.stdout
    for expected in ("0.99.0-py3.12", "FULL_AND_PIECEWISE"):
        assert expected in result.stdout
    for unexpected in ("release-not-known", "--disable-access-log-for-endpoints"):
        assert unexpected not in result.stdout


def test_a_users_fault_reaches_serve_and_a_broken_file_stops_it(config_model, tmp_path):
    file = tmp_path / "ascend/doctor/ours.yaml"
    file.parent.mkdir(parents=True)
    words = ("serve", config_model, "--virtual", "910b3", "--dry-run")
    file.write_text(FAULT)
    result = ascend(*words, env={"XDG_CONFIG_HOME": str(tmp_path)})
    assert result.status == 0
    assert "npu::npu_swiglu" in result.stdout
    file.write_text(FAULT.replace("source", "sorce"))
    result = ascend(*words, "--json", env={"XDG_CONFIG_HOME": str(tmp_path)})
    assert result.status == 2
    assert str(file) in result.json["error"]["message"]
