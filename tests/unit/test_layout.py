"""The tests and the benchmarks share code only through `testkit`."""

import re

import pytest

from testkit.paths import ROOT


@pytest.mark.parametrize(
    ("folder", "forbidden"), [("tests", "bench"), ("bench", "tests"), ("testkit", "tests|bench")]
)
def test_tests_and_benchmarks_do_not_import_each_other(folder, forbidden):
    statement = re.compile(rf"^\s*(from|import) ({forbidden})\b", re.MULTILINE)
    assert [path for path in (ROOT / folder).rglob("*.py") if statement.search(path.read_text())] == []
