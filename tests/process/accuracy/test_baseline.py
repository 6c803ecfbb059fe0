import gzip
import json
import random

import pytest

from ascend_cli.accuracy.baseline import load_baseline
from ascend_cli.base.errors import UsageError
from testkit.toy_server import toy_server

ONLY = {"checks": ["reference"]}


@pytest.fixture
def saved(examine, tmp_path):
    path = tmp_path / "baseline.json"
    with toy_server() as toy:
        examine(toy, save=path, seed=5, tokens=6, checks=["decode"])
    return path


def test_a_baseline_brings_its_protocol_and_gates_another_server(examine, saved):
    with toy_server(jitter=0.005) as right, toy_server(wrong="always") as wrong:
        run = examine(right, reference=str(saved), **ONLY)
        assert examine(wrong, reference=str(saved), **ONLY).result.failed_groups == ["reference"]
    assert run.result.passed
    assert (run.job.config.seed, run.job.config.tokens) == (5, 6)


@pytest.mark.parametrize(
    ("behaviour", "options", "message"),
    [
        ({}, {"tokens": 7}, "--tokens 6, not 7"),
        ({}, {"seed": 0}, "--seed 5, not 0"),
        ({}, {"prompts": __file__}, "other prompts"),
        ({"name": "other"}, {}, "is of /models/toy, not of /models/other"),
        ({"first_token": 1}, {}, "different tokens"),
    ],
)
def test_a_mismatched_protocol_is_refused_before_anything_is_generated(
    examine, saved, behaviour, options, message
):
    with toy_server(**behaviour) as toy, pytest.raises(UsageError, match=message):
        examine(toy, reference=str(saved), **options)
    assert toy.bodies == []


def test_one_model_under_other_names(examine, saved):
    load_baseline(saved).require_model("Owner/TOY")
    load_baseline(saved).require_model("/cache/models--Owner--toy/snapshots/12fd25")
    with toy_server(name="toy-w8a8") as toy:
        assert examine(toy, reference=str(saved), reference_model="toy", **ONLY).result.passed


def test_only_a_pass_is_saved_and_nothing_is_overwritten(examine, saved, tmp_path):
    with toy_server(wrong="decode") as toy:
        assert examine(toy, save=tmp_path / "new.json", checks=["decode"]).saved is None
        with pytest.raises(UsageError, match="overwrites nothing"):
            examine(toy, save=saved)
    assert not (tmp_path / "new.json").exists()


def test_a_baseline_that_cannot_be_written_does_not_cost_the_verdict(examine, tmp_path):
    # This name fits a folder, but the longer name of its draft does not.
    with toy_server() as toy:
        run = examine(toy, save=tmp_path / ("b" * 254), checks=["decode"])
    assert (run.result.passed, run.saved) == (True, None)
    assert "too long" in run.doubt.message


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False).encode("gb18030"),
    ],
)
def test_a_baseline_survives_being_saved_another_way(saved, resave):
    before = load_baseline(saved)
    saved.write_bytes(resave(saved.read_text()))
    assert load_baseline(saved) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace(": -2.", ": -3.", 1), "checksum"),
        (lambda text: text.replace('"steps"', '"step"', 1), r"damaged: Unknown key `traces\.0\.step`"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda _: '{"verdict": "pass"}', "not a baseline"),
        (lambda _: "[" * 100_000, "not a baseline"),
        (lambda _: "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda _: "", "empty"),
    ],
)
def test_a_corrupt_baseline_gets_a_clear_error(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(UsageError, match=message):
        load_baseline(saved)


def test_no_changed_byte_gives_other_answers(saved):
    whole, before, dice = saved.read_bytes(), load_baseline(saved), random.Random(0)
    for _ in range(100):
        at = dice.randrange(len(whole))
        saved.write_bytes(whole[:at] + bytes([dice.choice(b'019-e"{}[],: nx\xff')]) + whole[at + 1 :])
        try:
            after = load_baseline(saved)
        except UsageError:
            continue
        assert after == before
