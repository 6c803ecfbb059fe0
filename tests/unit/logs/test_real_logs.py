"""Reports from the field, however they were saved."""

import json

import pytest

from testkit.paths import CASE_DATA
from testkit.saved_forms import DOCKER_JSON, SAVED_FORMS

FOLDER = CASE_DATA / "doctor"
CASES = sorted([*FOLDER.glob("logs/*.log"), *FOLDER.glob("envs/*.txt")])
HEALTHY = (FOLDER / "logs/healthy_triton_kernels_error.log").read_text() + (
    "(APIServer pid=101) INFO 01-06 08:12:50 [loggers.py:271] Engine 000: "
    "Avg prompt throughput: 2305.4 tokens/s, Avg generation throughput: 212.6 tokens/s, Running: 16 reqs\n"
) * 1700


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_the_first_finding_is_the_root_cause(case, examine):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    clean = examine(case.read_text())
    first = clean.findings[0]
    if case.stem.startswith("healthy"):
        assert clean.status == 0
        assert {finding.severity for finding in clean.findings} == {"info"}
        assert any(finding.title.startswith("Harmless") for finding in clean.findings)
    else:
        assert [finding.id for finding in clean.findings if finding.severity == "error"] == [first.id]
        advice = f"{first.title} {first.cause} {first.fix}".lower()
        assert [word for word in expected["must_mention"] if word not in advice] == []
        if expected["evidence"] in ("inferred", "unresolved"):
            assert "inferred" in first.cause or "not established" in first.cause


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=pytest.mark.slow if index % 6 else ()) for index, case in enumerate(CASES)],
    ids=lambda path: path.stem,
)
def test_every_saved_form_gives_the_clean_files_problems(case, examine):
    def problems(content):
        return [(f.id, f.title) for f in examine(content).findings if f.severity in ("error", "warning")]

    text = case.read_text()
    forms = {
        **SAVED_FORMS,
        "docker-json": DOCKER_JSON,
        "buried": lambda text: (HEALTHY + text + HEALTHY).encode(),
    }
    clean = problems(text)
    for name, save in forms.items():
        assert problems(save(text)) == clean, name
