import json

import pytest

from ascend_cli.accuracy.job import plan_job
from ascend_cli.accuracy.options import AccuracyOptions
from ascend_cli.base.errors import UsageError
from ascend_cli.launch.network import free_port
from ascend_cli.launch.options import LaunchOptions
from testkit.cli import ascend
from testkit.npu_smi import install_npu_smi, table, write_program
from testkit.stand_in_engine import install_engine
from testkit.toy_server import toy_server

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


def test_a_server_that_is_not_there():
    with pytest.raises(UsageError, match="Cannot reach"):
        plan_job(AccuracyOptions(LaunchOptions(), url=f"127.0.0.1:{free_port()}"))


def test_on_hardware_a_start_waits_until_the_chip_is_as_free_as_at_first(tmp_path, config_model):
    env = install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2") | {"STAND_IN_START": "fail"}
    for number, used in enumerate((None, 50000, None)):
        (tmp_path / f"reading-{number}").write_text(table("A2", used_mb=used))
    write_program(tmp_path / "bin/npu-smi", f'set -- {tmp_path}/reading-*; cat "$1"; [ $# = 1 ] || rm "$1"')
    said = ascend("accuracy", config_model, env=env).stderr
    assert 0 < said.index("NPU 0 chip 0 still holds") < said.index("starting the engine")
