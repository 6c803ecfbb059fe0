"""What the self-test makes of children that hang, die or talk too much. No child here has torch."""

import json
import socket
import sys
from dataclasses import replace

import pytest

from ascend_cli.base.errors import Exit
from ascend_cli.hardware.families import parse_soc
from ascend_cli.knowledge.releases import DEFAULT_RELEASE, known_release
from ascend_cli.launch.installation import Installation
from ascend_cli.launch.target import Target
from ascend_cli.ops import self_test_report
from ascend_cli.ops.self_test import run_self_test
from ascend_runtime.self_test.assumptions import ASSUMPTIONS
from ascend_runtime.self_test.observation import Observation, Standing
from testkit.cli import ascend

OPENED = f"print({Observation(versions={'torch': '2.10.0'}).to_line()!r}, flush=True)"


def saying(standing, detail=""):
    return f"{OPENED}; print({Observation(standing, detail).to_line()!r})"


@pytest.fixture
def run(tmp_path):
    def with_children(*scripts):
        """The n-th assumption's child runs the n-th script."""
        assumptions = [replace(one, seconds=1) for one in ASSUMPTIONS[: len(scripts)]]
        by_id = {one.id: script for one, script in zip(assumptions, scripts, strict=True)}
        python = tmp_path / "python"
        python.write_text(f"#!{sys.executable}\nimport os, sys, time\nexec({by_id!r}[sys.argv[3]])\n")
        python.chmod(0o755)
        there = Installation(python, "3.11.0", tmp_path, {}, {})
        target = Target(parse_soc("910b3"), known_release(DEFAULT_RELEASE), installation=there)
        return run_self_test(target, assumptions, tmp_path / "log", lambda _: None)

    return with_children


def standings(result):
    return [one.standing for one in result.tested]


def test_a_death_breaks_its_assumption_and_the_rest_are_tested(run):
    result = run(f"{OPENED}; os.kill(os.getpid(), 9)", saying(Standing.UNCLEAR), saying(Standing.HELD))
    assert standings(result) == [Standing.BROKEN, Standing.UNCLEAR, Standing.HELD]
    assert "SIGKILL" in result.tested[0].detail
    assert result.status is Exit.PROBLEM


@pytest.mark.parametrize(
    ("script", "words"),
    [(f"{OPENED}; time.sleep(60)", "did not end"), ("sys.exit('no driver')", "no driver")],
)
def test_a_device_that_is_stuck_or_absent_is_given_no_more_work(run, script, words):
    result = run(script, saying(Standing.HELD))
    assert standings(result) == [Standing.UNCLEAR, Standing.UNCLEAR]
    assert words in result.tested[0].detail
    assert "not tested" in result.tested[1].detail
    assert result.status is Exit.UNKNOWN


def test_the_report_names_no_host_path_or_key(run, tmp_path):
    private = [
        "/home/alice/project/run",
        "10.1.2.3",
        "hf_abcdefghijklmnopqrstuvwxyz0123456789",
        socket.gethostname(),
    ]
    result = run(saying(Standing.BROKEN, f"error 507015 <b> at {' and '.join(private)}"))
    self_test_report.write_report(self_test_report.scrubbed(result), tmp_path)
    stored, page = ((tmp_path / name).read_text() for name in ("result.json", "report.html"))
    assert [text for text in (*private, "alice") if text in stored + page] == []
    assert "507015" in json.loads(stored)["assumptions"][0]["detail"]
    assert json.loads(stored)["environment"]["torch"] == "2.10.0"
    assert "507015 <b>" not in page


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--self-test --virtual 310p3 --assumption overides", "Did you mean overrides?"),
        ("--self-test --virtual 310p3 --assumption vendor-composite", "does not assume"),
        ("--self-test some.log", "takes no files"),
        ("--virtual 310p3", "are for --self-test"),
    ],
)
def test_bad_options_are_refused(words, said):
    result = ascend("doctor", *words.split())
    assert result.status == 2
    assert said in result.stderr
