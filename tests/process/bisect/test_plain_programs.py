import shlex
import sys

import pytest

from testkit.bisect_runs import bisect
from testkit.cli import ascend


def test_a_program_that_never_ends_passes_after_the_duration(tmp_path):
    forever = tmp_path / "forever.py"
    forever.write_text("import torch\nwhile True:\n    torch.ones(2, device='npu').tanh().cpu()")
    command = shlex.join([sys.executable, str(forever)])
    result = bisect(
        "--virtual", "310p3", "--command", command, "--duration", "1", "--attempts", "1", status=3
    )
    assert (result["verdict"], result["trials"]) == ("not_reproduced", 1)


def test_a_program_without_torch_is_no_pass():
    result = bisect("--command", "echo fine", status=3)
    assert result["verdict"] == "inconclusive"
    assert "imported torch" in result["reason"]


def test_a_key_in_the_command_is_not_stored(tmp_path):
    command = "echo --api-key s3cret-value"
    bisect("--command", command, "--out", tmp_path, status=3)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    assert "--command again" in bisect("--resume", tmp_path, status=2)["error"]["fix"]
    assert bisect("--resume", tmp_path, "--command", command, status=3)["trials"] == 3


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "No model was given"),
        (["http://127.0.0.1:1"], "running server"),
        (["--command", " "], "empty"),
        (["--command", "no-such-program-here"], "not found"),
        (["--command", "python", "train.py"], "in quotes"),
        (["--command", "true", "--graph-mode", "none"], "--graph-mode is for a launch"),
        (["--command", "true", "--fail-regex", "("], "no regular expression"),
        (["--command", "true", "--fail-regex", "nan|"], "empty line"),
        (["--command", "true", "--fault", "hang=mm"], "--virtual"),
        (["--command", "true", "--confidence", "95"], "0.95"),
        (["--command", "true", "--budget", "0"], "above zero"),
        (["--command", "true", "--time-limit", "soon"], "--time-limit needs a time"),
        (["model", "--quick", "--gentlest"], "Leave one of them out"),
        (["model", "--fail-regex", "x"], "--command"),
        (["model", "--record", "off"], "recorder"),
        (["model", "--accuracy-check", "decode"], "need --accuracy"),
        (["model", "--accuracy", "cpu", "--rate", "2"], "--rate does not apply"),
        (["--resume", "nowhere"], "no journal.jsonl"),
        (["--resume", "nowhere", "--quick"], "from the journal"),
    ],
)
def test_a_bad_call_gets_one_message(words, said):
    done = ascend("bisect", *words)
    assert (done.status, "Traceback" in done.stderr) == (2, False)
    assert said in done.stderr


def test_the_time_limit_ends_a_trial_that_would_not_end_and_the_run_can_be_resumed():
    result = bisect("--command", "sleep 600", "--stall-timeout", "600", "--time-limit", "1s", status=3)
    assert (result["verdict"], result["interrupted"], result["trials"]) == ("inconclusive", True, 0)
    assert result["reason"] == "The time limit of 1.0 s ran out."
