"""The same fault is still reported under the same id."""

import json
import re
import shlex

import pytest
import yaml

from tests.golden.released import (
    CASES,
    RECORDING,
    REPOSITORY,
    ascend,
    assert_released_findings,
    released,
    table,
    write_model,
)

REPORTS = {path.stem: path for path in [*CASES.glob("doctor/logs/*.log"), *CASES.glob("doctor/envs/*.txt")]}
RELEASED_REPORTS = [key.removeprefix("case ") for key in table("findings") if key.startswith("case ")]
SAMPLES = yaml.safe_load((CASES / "knowledge" / "signatures.yaml").read_text()) if RECORDING else {}

A2, P310 = "--soc 910b3 --engine 0.23.0", "--soc 310p3 --engine 0.23.0"
NEW_A2, NEW_P310 = "--soc 910b3 --engine 0.35.0rc1", "--soc 310p3 --engine 0.35.0rc1"
MISSPELT = "--additional-config.ascend_compilation_config.enable_npu_graph_ex=false"
LARGE = {"hidden_size": 5120, "intermediate_size": 25600, "num_hidden_layers": 64, "num_attention_heads": 64}
MLA, FP8 = {"kv_lora_rank": 512}, {"quantization_config": {"quant_method": "fp8"}}

# Each is the words of a dry run, with any changes to the model's config.
DRY_RUNS = [
    (f"{P310} -- --dtype bfloat16", {}),
    (f"{A2} -- --dtype fp16", {}),
    (f"{A2} -- --kv-cache-dtype fp8", {}),
    (f"{A2} -- -tp 3", {}),
    (f"{A2} -- -pp 64", {}),
    (f"{A2} --env ASCEND_RT_VISIBLE_DEVICES=0,1 -- -tp 4", {}),
    (P310, LARGE),
    (P310, MLA),
    (P310, {"head_dim": 512}),
    (A2, FP8),
    (f"{A2} -- --gpu-memory-utilization 0.1", {}),
    (f"{A2} -- --max-model-len 128K", {}),
    (f"{A2} -- --max-num-seqs 64 --max-num-batched-tokens 32", {}),
    (f"{A2} --env ASCEND_LAUNCH_BLOCKING=1", {}),
    (f"{NEW_A2} --env ASCEND_LAUNCH_BLOCKING=1", {}),
    (f"{A2} --env TASK_QUEUE_ENABLE=2", {}),
    (f"{A2} --env VLLM_PLUGINS=other", {}),
    (f"{A2} --env VLLM_ASCEND_ENABLE_FLASHCOM1=1", {}),
    (f"{NEW_A2} --env VLLM_ASCEND_ENABLE_NZ=0", {}),
    (f"{NEW_A2} --env VLLM_USE_V2_MODEL_RUNNER=0", {}),
    (f"{A2} --graph-mode piecewise -- -cc.mode=0", {}),
    (f"{A2} --graph-mode none -- -cc.cudagraph_mode=PIECEWISE", {}),
    (f"{A2} --graph-mode full_decode_only --fallback npu_swiglu=host", {}),
    (f"{A2} -- {MISSPELT}", {}),
    (f"{NEW_A2} -- {MISSPELT}", {}),
    (f"{NEW_P310} -- -ep", {}),
    (f"{NEW_P310} -- -sc.method ngram", {}),
    (f"{P310} -- -tp 2 --cudagraph-capture-sizes 1 2 4", {}),
    (f"{A2} --host 0.0.0.0", {}),
    (f"{P310} --recipe qwen3-8b", {}),
    ("--soc 910b3 --engine 0.18.0 --recipe qwen3-next-80b-a3b", {}),
    ("--soc 910b3 --engine 0.18.0 --graph-mode full_and_piecewise", {}),
    ("--soc 910b3 --engine 0.18.0 --graph-mode piecewise", {"num_hidden_layers": 2000, "hidden_size": 64}),
    ("--soc 910b3 --engine 0.9.1", {}),
    ("--soc 910_9363 --engine 0.23.0", {}),
    ("--virtual 910b3", MLA),
    ("--virtual 950pr", FP8),
    ("--virtual 910b3 -- --enable-lora", {}),
]


@pytest.mark.parametrize("name", REPORTS if RECORDING else RELEASED_REPORTS)
def test_a_report_from_the_field_gives_the_released_ids(name):
    assert_released_findings(f"case {name}", ascend("doctor", "--json", REPORTS[name]))


@pytest.mark.parametrize("signature", SAMPLES or table("signature_samples"))
def test_the_text_of_a_signature_gives_its_id(signature, tmp_path):
    for text in released("signature_samples", signature, SAMPLES.get(signature)):
        (tmp_path / "log").write_text(text + "\n")
        result = ascend("doctor", "--json", tmp_path / "log")
        errors = [finding["id"] for finding in result.json["findings"] if finding["severity"] == "error"]
        assert (result.status, errors) == (1, [signature]), text


@pytest.mark.parametrize("code", table("ids")["error codes"][::12])
def test_an_error_code_gives_the_released_id(code, tmp_path):
    library, _, number = code.split("-")
    said = "HCCL function error: HcclAllReduce" if library == "hccl" else "it failed"
    (tmp_path / "log").write_text(f"RuntimeError: {said}, error code is {number}\n")
    assert_released_findings(f"code {code}", ascend("doctor", "--json", tmp_path / "log"))


@pytest.mark.parametrize(("words", "config"), DRY_RUNS)
def test_a_dry_run_is_refused_or_warned_of_as_released(words, config, tmp_path):
    """A refusal shows no id here. Those ids are tested through the doctor, in test_ids_of_hosts.py."""
    model = write_model(tmp_path / "model", **config)
    result = ascend("serve", "--dry-run", "--json", model, *shlex.split(words))
    today = {"status": result.status, "warnings": sorted({w["id"] for w in result.json.get("warnings", ())})}
    assert today != {"status": 0, "warnings": []}
    assert today == released("dry_runs", f"{words} {json.dumps(config)}", today)


@pytest.mark.parametrize("chip", ["310p3", "910b3"])
@pytest.mark.parametrize("engine", ["0.13.0", "0.18.0rc1", "0.18.0", "0.19.1rc1", "0.23.0", "0.35.0rc1"])
def test_ops_shows_the_workarounds_of_the_known_faults(chip, engine):
    operators = ascend("ops", "--json", "--soc", chip, "--engine", engine).json["operators"]
    today = {
        operator["name"]: [operator["tier"], *re.findall(r"https://[^\s)]+", operator["reason"])]
        for operator in operators
        if operator["tier"] != "vendor"
    }
    old = released("workarounds", f"{chip} {engine}", today)
    if (chip, engine) == ("310p3", "0.35.0rc1") and not RECORDING:
        # The same fault has another cure here, since this release draws too many numbers for the host.
        old = {"sampler::random_sample": ["torch", *old["aten::exponential_"][1:]]}
    assert today == old


@pytest.mark.parametrize(
    ("engine", "vllm"),
    [("0.18.0rc1", "0.18.0"), ("0.18.0", "0.18.0"), ("0.19.1rc1", "0.20.1"), ("0.23.0", "0.23.0")],
)
def test_the_doctor_names_the_known_faults_of_a_310p(engine, vllm, tmp_path):
    chips = (CASES / "hardware" / "310p3_single.txt").read_text()
    (tmp_path / "report").write_text(f"{chips}\ntorch==2.10.0\nvllm=={vllm}\nvllm-ascend=={engine}\n")
    assert_released_findings(f"310P with {engine}", ascend("doctor", "--json", tmp_path / "report"))


def test_every_released_id_is_still_named_as_an_id_or_an_alias():
    """This reads the package's text, and so also covers the ids that no other test provokes."""
    kinds = (".py", ".yaml", ".yml", ".tsv", ".json", ".toml")
    files = [path for path in (REPOSITORY / "ascend_cli").rglob("*") if path.suffix in kinds]
    words = {word for path in files for word in re.findall(r"[\w.-]+", path.read_text(encoding="utf-8"))}
    # The id of an error code is made from its number, and that of a skipped check from the check's name.
    stems = {
        name: re.sub(r"^(cann|hccl)-error-(?=\d+$)|-not-checked$", "", name)
        for names in table("ids").values()
        for name in names
    }
    assert [name for name, stem in stems.items() if not {name, stem} & words] == []
