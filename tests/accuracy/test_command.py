import json
from pathlib import Path

import pytest

from ascend_cli.accuracy.job import Asked, plan_job
from ascend_cli.errors import UsageError
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.ports import free_port
from tests.accuracy.toy_server import toy_server
from tests.support.cli import ascend
from tests.support.npu_smi import install_npu_smi, table, write_program
from tests.support.stand_in_engine import install_engine

KEY = "a-key-for-this-test"


def test_a_pass_as_json_with_no_key_written(tmp_path):
    with toy_server(api_key=KEY) as toy:
        options = ("--api-key", KEY, "--save", tmp_path / "b.json", "--out", tmp_path / "run", "--json")
        done = ascend("accuracy", "--url", toy.url, *options)
    found = done.json
    assert (done.status, found["schema"], found["verdict"], found["bisect"]) == (0, 1, "pass", None)
    assert all({"name", "value", "limit", "passed"} <= check.keys() for check in found["checks"])
    assert set(found["skipped"]) == {"reference", "speculation", "chunked_prefill"}
    assert json.loads((tmp_path / "run/result.json").read_text()) == found
    assert KEY not in done.stdout + done.stderr + "".join(p.read_text() for p in tmp_path.rglob("*.*"))


def test_a_failure_names_the_check_the_place_and_the_next_step(tmp_path):
    with toy_server(wrong="decode", size=2) as toy:
        done = ascend(
            "accuracy", "--url", toy.url, "--check", "decode", "--out", tmp_path, env={"COLUMNS": "300"}
        )
    assert done.status == 1
    assert "FAIL  decode." in done.stdout
    assert "Token 2 after" in done.stdout
    assert '"<b>[red]"' in done.stdout
    assert "ascend bisect /models/toy --accuracy none --accuracy-check decode" in done.stdout
    page = (tmp_path / "report.html").read_text()
    assert page.count("<circle") == 8 * 24 + 3 * 8 + 16
    assert "&lt;b&gt;[red]" in page
    assert "<b>" not in page


def test_a_check_that_could_not_run_exits_3():
    with toy_server() as toy:
        done = ascend("accuracy", "--url", toy.url, "--check", "chunked_prefill")
    assert done.status == 3
    assert "--step-tokens" in done.stderr


def test_a_corrupt_baseline_exits_2_before_any_engine_starts(tmp_path):
    (tmp_path / "b.json").write_text('{"kind": "ascend accuracy baseline", "version": 1, "tra')
    done = ascend(
        "accuracy", "--virtual", "310p3", "--reference", tmp_path / "b.json", "--out", tmp_path / "run"
    )
    assert (done.status, "Traceback" in done.stderr) == (2, False)
    assert "is damaged or cut short" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("launch", "options", "message"),
    [
        ({}, {"reference": "egaer"}, "Did you mean eager"),
        ({}, {"reference": "missing.json"}, "missing.json"),
        ({}, {"reference": "cpu", "skips": ["reference"]}, "its check is left out"),
        ({}, {"tolerance": float("nan")}, "--tolerance"),
        ({}, {"limit": 3}, "Add --task"),
        ({}, {"save": Path("no/such/folder/b.json")}, "Cannot write"),
        ({}, {"url": "127.0.0.1:1"}, "takes no launch options"),
        ({}, {"tasks": ["gsm8k"]}, "ascend-npu-cli[eval]"),
        ({"engine_args": ("--max-logprobs", "5")}, {}, "--without max-logprobs"),
        ({"engine_args": ("--logprobs-mode", "raw_logits")}, {}, "--without logprobs-mode"),
    ],
)
def test_bad_calls(tiny_model, launch, options, message):
    with pytest.raises(UsageError) as refusal:
        plan_job(Asked(LaunchOptions(str(tiny_model), virtual="310p3", **launch), **options))
    assert message in f"{refusal.value.message} {refusal.value.fix}"


def test_a_server_that_is_not_there():
    with pytest.raises(UsageError, match="Cannot reach"):
        plan_job(Asked(LaunchOptions(), url=f"127.0.0.1:{free_port()}"))


def test_the_bisect_line_repeats_the_launch(tiny_model):
    options = LaunchOptions(str(tiny_model), virtual="310p3", engine_args=("--seed", "1", "--api-key", KEY))
    line = plan_job(Asked(options)).bisect_line(["reference", "speculation"])
    checks = "--accuracy-check reference --accuracy-check decode"
    assert line == f"ascend bisect {tiny_model} --virtual 310p3 --accuracy eager {checks} -- --seed 1"


def test_on_hardware_a_start_waits_until_the_chip_is_as_free_as_at_first(tmp_path, tiny_model):
    env = install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2") | {"STAND_IN_START": "fail"}
    for number, used in enumerate((None, 50000, None)):
        (tmp_path / f"reading-{number}").write_text(table("A2", used_mb=used))
    write_program(tmp_path / "bin/npu-smi", f'set -- {tmp_path}/reading-*; cat "$1"; [ $# = 1 ] || rm "$1"')
    said = ascend("accuracy", tiny_model, env=env).stderr
    assert 0 < said.index("NPU 0 chip 0 still holds") < said.index("starting the engine")
