import pytest

from testkit.cli import ascend
from testkit.stand_in_host import write_interpreter
from testkit.wheels import wheel_site


def drift_findings(folder, plugin, engine):
    python = write_interpreter(
        folder / "python", wheel_site(f"vllm-ascend=={plugin}"), wheel_site(f"vllm=={engine}")
    )
    found = ascend("doctor", "--json", "--python", python, timeout=300).json
    return [finding for finding in found["findings"] if finding["id"].startswith("api-")], found["passed"]


def test_the_real_plugin_with_a_newer_vllm(tmp_path):
    found, _ = drift_findings(tmp_path, "0.19.1rc1", "0.20.2")
    titles = [finding["title"] for finding in found if finding["severity"] == "error"]
    assert any("rejection_sample" in title and "synthetic_mode" in title for title in titles)


@pytest.mark.parametrize(
    ("plugin", "engine"),
    [
        ("0.19.1rc1", "0.19.1"),
        ("0.23.0", "0.23.0"),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in [
                ("0.11.0",) * 2,
                ("0.13.0",) * 2,
                ("0.18.0rc1", "0.18.0"),
                ("0.20.2rc1", "0.20.2"),
                ("0.22.1rc1", "0.22.1"),
            ]
        ),
    ],
)
def test_real_matching_releases_have_no_drift_error(tmp_path, plugin, engine):
    found, passed = drift_findings(tmp_path, plugin, engine)
    assert {finding["severity"] for finding in found} == {"info"}
    assert "api-drift" in passed
