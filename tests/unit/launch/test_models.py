import json

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe_writing import recipe_of
from ascend_cli.launch.virtual_engine import DEFAULT_MODEL, DEFAULT_REVISION

MODELSCOPE = {"VLLM_USE_MODELSCOPE": "True"}


def test_a_model_in_the_hugging_face_cache(draft, write_model, tmp_path):
    repository = tmp_path / "hf/hub/models--Qwen--Qwen3.5-2B"
    write_model(repository / "snapshots/abc", num_hidden_layers=7)
    write_model(repository / "snapshots/def", num_hidden_layers=9)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    model = draft(model="Qwen/Qwen3.5-2B").model
    assert (model.argument, model.facts.layers) == ("Qwen/Qwen3.5-2B", 7)
    assert draft("--revision", "def", model="Qwen/Qwen3.5-2B").model.facts.layers == 9


def test_the_virtual_npus_own_model_comes_at_a_fixed_commit(draft):
    own = draft(virtual="310p3", model=None)
    assert own.revision == draft(virtual="910b3", model=DEFAULT_MODEL).revision == DEFAULT_REVISION
    assert "revision" not in recipe_of(own, "mine").flags
    assert draft("--revision", "main", virtual="310p3", model=None).revision == "main"
    assert draft(virtual="310p3", model=None, env=MODELSCOPE).revision is None
    assert draft(virtual="310p3", model="Qwen/Qwen3-8B").revision is None
    assert draft(model=DEFAULT_MODEL).revision is None


@pytest.mark.parametrize(
    "layout", ["models/Qwen--Qwen3.5-2B/snapshots/master", "hub/models/Qwen/Qwen3___5-2B", "Qwen/Qwen3.5-2B"]
)
def test_a_model_in_each_layout_of_the_modelscope_cache(draft, write_model, tmp_path, layout):
    folder = write_model(tmp_path / "ms" / layout)
    by_name = draft(model="Qwen/Qwen3.5-2B", env=MODELSCOPE).model
    assert (by_name.argument, by_name.facts.layers) == ("Qwen/Qwen3.5-2B", 36)
    # vLLM would not look there, so once the weights are there it gets the folder, under the same name.
    assert draft(model="Qwen/Qwen3.5-2B").model.argument == "Qwen/Qwen3.5-2B"
    (folder / "model.safetensors").write_bytes(b"weights")
    unaware = draft(model="Qwen/Qwen3.5-2B")
    assert (unaware.model.argument, unaware.served_model) == (str(folder), "Qwen/Qwen3.5-2B")


def test_an_engine_without_modelscope_serves_from_its_cache_or_says_how_to_fill_it(
    draft, write_model, tmp_path
):
    [absent] = draft(model="org/m", virtual="310p3", env=MODELSCOPE).problems
    assert "modelscope download org/m" in absent.fix
    folder = write_model(tmp_path / "ms/models/org/m")
    (folder / "model.safetensors").write_bytes(b"weights")
    launch = draft(model="org/m", virtual="310p3", env=MODELSCOPE)
    assert (launch.model.argument, "VLLM_USE_MODELSCOPE" in launch.environment) == (str(folder), False)


def test_a_folder_inside_a_repository(draft, write_model, tmp_path):
    [absent] = draft(model="Eco/Model/TP1/sharded", env=MODELSCOPE).problems
    assert "modelscope download Eco/Model --include 'TP1/sharded/*'" in absent.fix
    folder = write_model(tmp_path / "ms/models/Eco/Model/TP1/sharded")
    (folder / "model-rank-0-part-0.safetensors").write_bytes(b"weights")
    assert draft(model="Eco/Model/TP1/sharded", env=MODELSCOPE).model.argument == str(folder)


@pytest.mark.parametrize(
    ("typed", "message", "advice"),
    [
        ("{}/models/qwen3-8", "no model folder", "models/qwen3-8b?"),
        ("{}/models", "no config.json", "models/qwen3-8b?"),
        ("{}/models/qwen3-8b/config.json", "is a file", "Give its folder"),
        ("https://huggingface.co/Qwen/Qwen3-8B/tree/main", "web page", "Qwen/Qwen3-8B"),
        ("/" + "x" * 5000, "no model folder", "hub id"),
    ],
    ids=["near miss", "parent", "file", "page", "too long"],
)
def test_a_wrong_model_is_named_with_the_likely_one(write_model, tmp_path, typed, message, advice):
    write_model(tmp_path / "models/qwen3-8b")
    with pytest.raises(UsageError, match=message) as caught:
        plan_launch(LaunchOptions(typed.format(tmp_path), virtual="310p3"))
    assert advice in caught.value.fix


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1,}', "not valid JSON"),
        ("[]", "JSON object"),
        ("version https://git-lfs.github.com/spec", "LFS"),
    ],
)
def test_a_broken_config(draft, tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        draft(model=str(tmp_path))


@pytest.mark.parametrize("written", [2048, 2048.0, "2048"])
def test_a_count_in_a_config_is_read_however_it_is_written(draft, written):
    assert draft(soc="310p3", config={"max_position_embeddings": written}).max_model_len == 2048


@pytest.mark.parametrize("odd", [None, "many", -1, 1.5, [1], {"factor": 1e999}, True, 10**30])
def test_odd_values_in_a_config_are_not_known_rather_than_a_crash(draft, write_model, odd):
    keys = [*json.loads((write_model() / "config.json").read_text()), "rope_scaling", "quantization_config"]
    for key in keys:
        assert draft(config={key: odd}).graph_mode.name == "FULL_AND_PIECEWISE"


@pytest.mark.parametrize(
    "words",
    [("--hf-overrides", '{"num_hidden_layers": 4}'), ("--load-format", "dummy")],
    ids=["fewer layers", "dummy"],
)
def test_the_files_do_not_count_where_the_engine_builds_something_else(draft, write_model, words):
    folder = write_model()
    with (folder / "model.safetensors").open("wb") as weights:
        weights.truncate(80 * 10**9)
    assert draft(model=str(folder)).model.facts.weight_bytes == 80 * 10**9
    launch = draft(*words, model=str(folder))
    assert launch.model.facts.weight_bytes < 17 * 10**9
    assert "memory" not in [problem.id for problem in launch.problems]


YARN = {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}}


@pytest.mark.parametrize(
    ("config", "engine", "length"),
    [
        ({"model_max_length": 65536}, "0.23.0", 65536),
        ({"model_max_length": 4096}, "0.23.0", 4096),
        (YARN, "0.23.0", 32768),
        (YARN, "0.35.0rc1", 40960),
        (YARN | {"model_max_length": 65536}, "0.23.0", 65536),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "0.35.0rc1", 81920),
    ],
)
def test_the_longest_context_is_the_one_that_this_vllm_accepts(draft, config, engine, length):
    assert draft(config=config, engine=engine).model.facts.max_length == length
