"""A dry run plans the same command, variables and operator plan as the release did."""

import itertools
import json
import os
import re
import shlex

import pytest

from tests.golden.released import RECORDING, REPOSITORY, ascend, released, table, write_model

CHIPS = ("310p3", "910b3", "910_9392", "950pr")
ENGINES = ("0.18.0rc1", "0.23.0")
MODES = ("", "none", "piecewise", "full", "full_decode_only", "full_and_piecewise")
TIERS = ("", "torch", "host")
NGRAM = """-- --speculative-config '{"method":"ngram","num_speculative_tokens":2}'"""
OTHERS = (
    "--virtual 310p3 --engine 0.18.0rc1 --no-workarounds",
    "--virtual 310p3 --graph-mode full --no-workarounds",
    "--virtual 310p3 --graph-mode eager --record host",
    "--virtual 910b3 --record device --fallback npu_rms_norm --fallback 'aten::cum*=host'",
    "--virtual 910b3 --graph-mode piecewise --fallback npu_swiglu=host",
    "--virtual 910b3 --env HCCL_BUFFSIZE=64 --unset OMP_NUM_THREADS --port 8123 -- -tp 2 --max-num-seqs 4",
    "--virtual 910b3 --api-key hush-hush",
    f"--virtual 310p3 {NGRAM}",
    f"--virtual 910b3 {NGRAM}",
    "--soc 310p3 --engine 0.23.0 -- -tp 2",
    "--soc 910b3 --engine 0.18.0 --graph-mode piecewise -- -tp 4",
    *(
        f"--soc {chip} --engine {engine}"
        for chip in CHIPS
        for engine in ("0.11.0", "0.13.0", "0.18.0rc1", "0.18.0", "0.19.1rc1", "0.23.0", "0.35.0rc1")
    ),
)


def virtual_launches():
    for chip, engine, mode, tier in itertools.product(CHIPS, ENGINES, MODES, TIERS):
        # The chips after the A2 plan much as it does, so they are not crossed with both a mode and a tier.
        if chip in CHIPS[:2] or not (mode and tier):
            choices = f" --graph-mode {mode}" * bool(mode) + f" --tier {tier}" * bool(tier)
            yield f"--virtual {chip} --engine {engine}{choices}"


def recipe_launches():
    if not RECORDING:
        return [words for words in table("launches") if words.startswith("--recipe")]
    chips = {"310P": "310p3", "A2": "910b3", "A3": "910_9392", "A5": "950pr"}
    return [
        f"--recipe {recipe['name']} --soc {chips[family]} --engine 0.23.0{node}"
        for recipe in ascend("recipes", "--json").json["recipes"]
        for family in recipe["families"]
        for node in [f" --head 127.0.0.1 --node {n}" for n in range(len(recipe["nodes"]))] or [""]
    ]


def planned(words, folder):
    """Give the dry run's answer, without its wording and without the paths of this machine."""
    result = ascend("serve", "--dry-run", "--json", *words)
    if result.status:
        return {"status": result.status}
    text = result.stdout.replace(os.environ["PATH"], "@PATH@").replace(str(folder), "@ROOT@")
    text = re.sub(r"-py3\.\d+-[0-9a-f]{8}|(?<=/runtimes)/[0-9a-f]{8}", "", text)
    plan = json.loads(text.replace(str(REPOSITORY), "@REPOSITORY@"))
    return plan | {"status": 0, "warnings": sorted({warning["id"] for warning in plan["warnings"]})}


def corrected(name, plan):
    """Give the released plan with the changes that were made because it was wrong."""
    text = json.dumps(plan)
    if name.startswith("--virtual 310p3") and name.endswith("--tier torch"):
        # 310P keeps its cache in NZ format, on which the torch tier of attention cannot be captured.
        for mode in ("FULL_DECODE_ONLY", "FULL_AND_PIECEWISE"):
            text = re.sub(rf'(cudagraph_mode\\":\\"|"planned": "){mode}', r"\1PIECEWISE", text)
        if "full_and_piecewise" in name:
            text = text.replace('"graph-mode-rewritten", ', "")
    if name == "--soc 310p3 --engine 0.35.0rc1":
        # This release draws a number for each entry of the vocabulary, which is too slow on the host.
        text = re.sub(r'aten::exponential_(\\?": ?\\?")host', r"sampler::random_sample\1torch", text)
    plan = json.loads(text)
    if "310p3" in name and "--speculative-config" in plan.get("argv", ()):
        # Without Triton, a request with penalties crashed an engine that speculates.
        plan["fallbacks"] = {"sampler::draft_penalties": "torch"}
        plan["env"]["ASCEND_CLI_PLAN"] = '{"version":1,"operators":{"sampler::draft_penalties":"torch"}}'
    return plan


def without_newer_operators(today, old):
    """--tier also switches the operators that have gained a fallback since."""
    plan = json.loads(today["env"]["ASCEND_CLI_PLAN"])
    assert plan["operators"] == today["fallbacks"]
    plan["operators"] = {name: tier for name, tier in plan["operators"].items() if name in old["fallbacks"]}
    env = today["env"] | {"ASCEND_CLI_PLAN": json.dumps(plan, separators=(",", ":"))}
    return today | {"env": env, "fallbacks": plan["operators"]}


def assert_planned_as_released(name, today):
    # Most launches share their parts with others, so each part is stored once, under a number.
    parts = table("launch_parts")
    numbers = {}
    if RECORDING:
        for key, value in today.items():
            known = (n for n, part in parts.items() if n.startswith(f"{key} ") and part == value)
            if isinstance(value, (list, dict)) and len(json.dumps(value)) > 60:
                numbers[key] = next(known, f"{key} {len(parts):03d}")
                released("launch_parts", numbers[key], value)
    stored = released("launches", name, today | numbers)
    old = {key: parts.get(value, value) if isinstance(value, str) else value for key, value in stored.items()}
    if not RECORDING:
        old = corrected(name, old)
    if "--tier" in name and "fallbacks" in old:
        today = without_newer_operators(today, old)
    for key, value in old.items():
        assert today.get(key) == value, key


@pytest.mark.parametrize("words", [*virtual_launches(), *OTHERS])
def test_a_launch_is_planned_as_released(words, tmp_path):
    model = write_model(tmp_path / "model")
    assert_planned_as_released(words, planned([model, *shlex.split(words)], tmp_path))


@pytest.mark.parametrize("words", recipe_launches())
def test_a_bundled_recipe_is_planned_as_released(words, tmp_path):
    assert_planned_as_released(words, planned(words.split(), tmp_path))
