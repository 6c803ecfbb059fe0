"""A shareable report shows only what is known to be safe, and stays useful."""

import json
import random
import string

import pytest

from ascend_cli.base import secrets, shell
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Verdict
from ascend_cli.monitor.report import write_reports
from ascend_cli.report.launch import PublicLaunch
from ascend_cli.report.privacy import Scrubber

FRAME = 'File "/data/alice/env/lib/python3.11/site-packages/vllm/v1/worker/x.py", line 7 in run'


def reports(folder, command, log, summary="It hung."):
    model = "/data/alice/Qwen3-8B"
    held = Evidence({"Model": model, "vllm-ascend": "0.23.0"}, command=command, log_tail=log)
    outcome = Outcome(Failure(Verdict.HANG, "no_progress", summary), model=model, evidence=held)
    write_reports(outcome, folder, "serve")
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "text",
    [
        *("--token hush", "token='hush'", "OBS_SK=hush", "DB_PASS=hush", "MYSQL_PWD=hush"),
        *("Authorization: Token hush123", "GET /a?b=1&Signature=hush", "&X-Amz-Signature=hush"),
        *("host='hush.example'", "host='hush'", "--host hush", "on hush.corp.internal:80", "ip-10-20-30-42"),
        *(
            "/data/hush/",
            "/data/hush",
            "/nfs/hush/x.py",
            "~/hush/m",
            "obs://bucket/hush/m",
            "ipc:///tmp/hush/1",
        ),
    ],
)
def test_patterns_find_what_nobody_declared(text):
    scrubbed = Scrubber()(f"a {text} b")
    assert "hush" not in scrubbed
    assert "10-20" not in scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "POST /v1/chat/completions on /dev/davinci0, 12 tokens/s, 3161 / 65536, error code is 507015",
        "/usr/local/Ascend/ascend-toolkit/latest/lib64/libascendcl.so",
        "torch.distributed.local_rank in vllm/v1/engine/core.py:497, token=42, 'token': 'the'",
        "the host: it waits",
    ],
)
def test_patterns_leave_what_upstream_needs(text):
    assert Scrubber()(text) == text


def test_a_launch_keeps_its_known_values_and_the_names_of_the_rest():
    config = '{"method":"mtp","num_speculative_tokens":3,"licence":"abc"}'
    given = (
        "env -u X \\\nHCCL_OP_EXPANSION_MODE=AIV \\\nTEAM=red \\\nPIN=123456 \\\n"
        'HF_TOKEN="${HF_TOKEN:?export}"'
        f" /a/python -m v.main serve /data/alice/Qwen3-8B --dtype float16 --max-model-len 131072"
        f" -sc '{config}' --own x"
    )
    assert PublicLaunch(given).text == (
        "env -u X \\\nHCCL_OP_EXPANSION_MODE=AIV \\\nTEAM=<not shown> \\\nPIN=<not shown> \\\n"
        "HF_TOKEN=<redacted>"
        " python -m v.main serve Qwen3-8B --dtype float16 --max-model-len 131072"
        f" -sc '{config.replace('abc', '<not shown>')}' --own <not shown>"
    )


def test_any_shell_command_is_reduced():
    shown = PublicLaunch("cd /data/alice && python a/train.py --steps 3 -phush hush; echo 'hush a").text
    assert shown == "cd <not shown> && python train.py --steps 3 <not shown> <not shown>; echo <not shown>"


@pytest.mark.parametrize("seed", range(40))
def test_no_unknown_value_of_a_launch_reaches_the_bug_report(tmp_path, seed):
    rng = random.Random(seed)

    def word(letters=string.ascii_lowercase):
        return "".join(rng.choices(letters, k=10))

    marks = [word(string.ascii_letters + string.digits) for _ in range(7)]
    values = [
        mark + rng.choice(["", " x", "'y", '"z', "\\", "=", ";q", "\x1b[8m", "/p", "\n"]) for mark in marks
    ]
    argv = ["vllm", "serve", "/data/alice/Qwen3-8B", f"--{word()}", *values[:2], f"--{word()}={values[2]}"]
    argv += ["--additional-config", json.dumps({word(): {word(): [values[3]]}}), "--dtype", "float16"]
    argv += [f"--kv-transfer-config.{word()}", values[4]]
    env = {word().upper(): values[5], f"VLLM_{word().upper()}": values[6]}
    command = " ".join([*(f"{name}={shell.quote(value)}" for name, value in env.items()), shell.join(argv)])
    log = "\n".join(
        [f"non-default args: {values!r}", json.dumps(env), *values, FRAME, "error code is 507015"]
    )
    bug = reports(tmp_path, command, log)["bug-report.md"]
    assert [mark for mark in (*marks, "alice") if mark in bug] == []
    for useful in ("Qwen3-8B", "--dtype float16", "507015", "0.23.0", 'vllm/v1/worker/x.py", line 7', *env):
        assert useful in bug


def test_a_known_secret_leaves_every_report(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())
    monkeypatch.setenv("OBS_SK", "from-our-shell")
    secrets.remember(['of/the"launch'])
    said = 'It said of/the"launch, of%2Fthe%22launch and from-our-shell.'
    for text in reports(tmp_path, "", said, said).values():
        assert "launch," not in text
        assert "22launch" not in text
        assert "from-our-shell" not in text


def test_a_secret_inside_a_value_is_known():
    assert secrets.labelled_secrets('{"password": "abc"} redis://me:def@host') == ["abc", "def"]
    assert not any(map(secrets.is_secret, ["PWD", "OLDPWD", "VLLM_ASCEND_FUSION_PASS"]))
    assert all(map(secrets.is_secret, ["--token", "OBS_SK", "DB_PASS", "MYSQL_PWD"]))
