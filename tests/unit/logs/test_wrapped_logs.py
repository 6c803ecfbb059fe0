"""Logs that were copied from a terminal, which wraps their lines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.logs.explain import log_findings
from ascend_cli.logs.matching import scanner_for
from ascend_cli.logs.rows import rejoined
from testkit.paths import CASE_DATA
from testkit.saved_forms import wrapped

LOGS = {path.stem: path.read_text() for path in sorted(CASE_DATA.glob("doctor/logs/*.log"))}
OOM = "RuntimeError: NPU out of memory. Tried to allocate 2.57 GiB"


@pytest.fixture(scope="module")
def diagnose(knowledge):
    scanner = scanner_for(knowledge)

    def run(text):
        found = log_findings([scanner.scan("log", [text.encode()])], knowledge)
        return [(f.id, f.title) for f in found if f.severity in ("error", "warning")]

    return run


def joined(blocks):
    return b"".join(whole for _, whole in rejoined(blocks)).decode()


@pytest.mark.parametrize("prefix", ["", "启动日志 "], ids=["plain", "wide"])
@pytest.mark.parametrize("width", [80, 97, 120])
def test_every_case_keeps_its_diagnosis(diagnose, width, prefix):
    for name, log in LOGS.items():
        text = "".join(f"{prefix}{line}\n" for line in log.splitlines())
        assert diagnose(wrapped(text, width)) == diagnose(text), name


def test_a_copy_without_trailing_spaces_keeps_its_diagnosis(diagnose):
    for name, text in LOGS.items():
        assert diagnose(wrapped(text, 80, trimmed=True)) == diagnose(text), name


def test_a_log_that_was_not_wrapped_is_left_alone():
    assert [name for name, text in LOGS.items() if joined([text.encode()]) != text] == []


def test_lines_of_one_length_are_not_joined():
    text = "".join(
        f"step {number} of the warm-up has ended without any trouble at all\n" for number in range(9)
    )
    assert joined([f"{text}{OOM}\n".encode()]) == f"{text}{OOM}\n"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(40, 200), st.lists(st.integers(0, 150), max_size=8), st.integers(1, 500))
def test_lines_and_their_numbers_survive_any_width_and_any_cut_of_blocks(width, lengths, size):
    start = "".join(f"INFO {letter * width}\n" for letter in "xyz")
    lines = ["INFO " + "".join(f"{n}模" for n in range(length)) for length in lengths]
    rest = wrapped("".join(f"{line}\n" for line in lines), width)
    data = rest.encode()
    blocks = [wrapped(start, width).encode(), *(data[at : at + size] for at in range(0, len(data), size))]
    found = joined(blocks).split("\n")[6:]
    assert [line for line in found if line] == lines
    assert [line[:4] == "INFO" for line in found] == [row[:4] == "INFO" for row in rest.split("\n")]
