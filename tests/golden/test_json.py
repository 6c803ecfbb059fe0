"""Each command's JSON keeps its released keys and exit status. The servers here run in threads."""

import pytest

from testkit.fake_server import fake_server
from testkit.toy_server import toy_server
from tests.golden.released import (
    CASES,
    RECORDING,
    ascend,
    assert_released_answer,
    assert_released_keys,
    write_model,
)

LOGS, ENVS, CHIPS = CASES / "doctor" / "logs", CASES / "doctor" / "envs", CASES / "hardware"
LOAD = ("--requests", "6", "--long-prompt", "64", "--stall-timeout", "0.5")
CHECKS = ("--check", "reference", "--check", "decode", "--tokens", "4")


@pytest.mark.parametrize(
    ("name", "words", "status"),
    [
        ("soc file", ["soc", CHIPS / "310p3_duo_25.2.0.txt"], 0),
        ("soc unsupported", ["soc", CHIPS / "910a_21.0.2.txt"], 1),
        ("soc failure", ["soc", CHIPS / "error_dcmi_8020.txt"], 1),
        ("recipes", ["recipes"], 0),
        ("recipes one", ["recipes", "deepseek-r1-w8a8-2-nodes-a2"], 0),
        ("ops", ["ops", "--soc", "310p3", "--engine", "0.18.0rc1"], 0),
        ("serve dry run", ["serve", "--dry-run", "--virtual", "310p3", "--engine", "0.18.0rc1"], 0),
        ("doctor log", ["doctor", LOGS / "npu_oom.log"], 1),
        ("doctor healthy log", ["doctor", LOGS / "healthy_triton_kernels_error.log"], 0),
        ("doctor env report", ["doctor", ENVS / "a3_old_cann.txt"], 1),
    ],
)
def test_an_answer(name, words, status):
    assert_released_answer(name, ascend(*words, "--json"), status)


@pytest.mark.parametrize(
    "words",
    [
        "soc nowhere.txt",
        "recipes no-such-recipe",
        "ops --soc 310p3 --engine 0.23.0 no_such_operator",
        "serve --virtual no-such-chip",
        "stress --virtual 310p3 --replay nowhere.json",
        "accuracy --virtual 310p3 --check no-such-check",
        "bisect --resume nowhere",
        "probe --url ftp://",
        "doctor nowhere.log",
    ],
)
def test_a_usage_error(words):
    assert_released_answer("error", ascend(*words.split(), "--json"), 2)


@pytest.mark.skipif(RECORDING, reason="It would record its own answers.")
def test_the_comparison_notices_a_lost_key_and_a_changed_type():
    assert_released_keys("error", {"schema": 1, "error": {"message": "", "fix": "", "new": 1}})
    for error in ({"message": ""}, {"message": "", "fix": []}):
        with pytest.raises(AssertionError, match=r"\.error\.fix"):
            assert_released_keys("error", {"schema": 1, "error": error})


def test_a_refused_launch(tmp_path):
    words = ("--virtual", "310p3", "--dry-run", "--json", "--", "--dtype", "bfloat16")
    assert_released_answer("error", ascend("serve", write_model(tmp_path / "model"), *words), 2)


def test_soc_cannot_tell(tmp_path):
    (tmp_path / "chips").write_text((CHIPS / "310p3_single.txt").read_text().replace("310P3", "777X1"))
    assert_released_answer("soc unknown", ascend("soc", "--json", tmp_path / "chips"), 3)


def test_the_doctor_cannot_tell(tmp_path):
    (tmp_path / "log").write_text("Nothing of note happened.\n")
    assert_released_answer("doctor unknown log", ascend("doctor", "--json", tmp_path / "log"), 3)


@pytest.mark.parametrize(
    ("verdict", "behaviour", "status"),
    [("pass", {}, 0), ("hang", {"freeze_after": 30}, 1), ("errors", {"statuses": {3: 500}}, 1)],
)
def test_stress(verdict, behaviour, status):
    with fake_server(**behaviour) as server:
        result = ascend("stress", "--json", "--url", server.url, *LOAD)
    assert (result.status, result.json["verdict"]) == (status, verdict)
    # How far a load gets before it fails depends on timing, and with that which figures are null.
    assert_released_keys(f"stress url {verdict}", result.json, same_run=verdict == "pass")


@pytest.mark.parametrize(
    ("name", "behaviour", "status"), [("alive", {}, 0), ("hung", {"freeze_on": "Hello"}, 1)]
)
def test_probe(name, behaviour, status):
    with fake_server(**behaviour) as server:
        result = ascend("probe", "--json", "--url", server.url, "--timeout", "0.5" if status else "15")
    assert_released_answer(f"probe {name}", result, status)


@pytest.mark.parametrize(("verdict", "wrong", "status"), [("pass", "", 0), ("fail", "always", 1)])
def test_accuracy(verdict, wrong, status):
    with toy_server(wrong=wrong) as toy, toy_server() as reference:
        result = ascend("accuracy", "--json", "--url", toy.url, "--reference", reference.url, *CHECKS)
    assert result.json["verdict"] == verdict
    assert_released_answer(f"accuracy url {verdict}", result, status)


def test_accuracy_cannot_tell():
    with toy_server() as toy:
        result = ascend("accuracy", "--json", "--url", toy.url, "--check", "speculation")
    assert_released_answer("accuracy url unknown", result, 3)
