import json

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.knowledge.releases import Feature, installed_release
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, replan
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan, Tier


def compilation(launch):
    return json.loads(launch.argv[launch.argv.index("--compilation-config") + 1])


def test_310p_gets_float16_a_context_length_and_few_sizes(draft):
    launch = draft(soc="310p3")
    assert (launch.flags["dtype"], launch.flags["max-model-len"]) == ("float16", 16384)
    assert compilation(launch) == {
        "cudagraph_mode": "FULL_DECODE_ONLY",
        "cudagraph_capture_sizes": [1, 2, 4, 8, 16],
    }
    assert launch.problems == ()


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("-tp 2", (1, 16)),
        ("--max-num-seqs 6", (1, 2, 4, 6)),
        ('--max-num-seqs 4 -sc {"method":"mtp","num_speculative_tokens":2}', (3, 6, 12)),
        ("--cudagraph-capture-sizes 8 1", (1, 8)),
        ("--max-cudagraph-capture-size 24", (1, 2, 4, 8, 16, 24)),
    ],
)
def test_310p_capture_sizes(draft, words, sizes):
    assert draft(*words.split(), soc="310p3").capture_sizes == sizes


def test_310p_context_never_exceeds_the_models_and_hybrid_state_is_float16(draft):
    text = {"max_position_embeddings": 1000, "layer_types": ["linear_attention"]}
    flags = draft(soc="310p3", config={"text_config": text}).flags
    assert (flags["max-model-len"], flags["mamba-ssm-cache-dtype"]) == (1000, "float16")


@pytest.mark.parametrize(
    ("soc", "engine", "mode"),
    [
        ("910b3", "0.35.0rc1", "FULL_AND_PIECEWISE"),
        ("910_9392", "0.21.0rc1", "FULL_AND_PIECEWISE"),
        ("950pr", "0.23.0", "FULL_AND_PIECEWISE"),
        ("910b3", "0.18.0", "PIECEWISE"),
        ("310p3", "0.35.0rc1", "FULL_DECODE_ONLY"),
    ],
)
def test_default_graph_mode(draft, soc, engine, mode):
    launch = draft(soc=soc, engine=engine)
    assert compilation(launch)["cudagraph_mode"] == mode
    assert ("dtype" in launch.flags) == (soc == "310p3")


@pytest.mark.parametrize("mode", ["piecewise", "Full", "full-decode-only", "FULL_AND_PIECEWISE"])
def test_every_graph_mode_reaches_vllm(draft, mode):
    assert compilation(draft(graph_mode=mode))["cudagraph_mode"] == mode.upper().replace("-", "_")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {"graph_mode": "eager"}),
        ("--enforce-eager", {}),
        ("-cc.cudagraph_mode NONE", {}),
        ("-cc.cudagraph_mode FULL --cudagraph-capture-sizes 1", {"graph_mode": "none"}),
    ],
)
def test_ways_to_ask_for_eager(draft, words, options):
    launch = draft(*words.split(), **options)
    assert (launch.graph_mode, launch.capture_sizes) == (GraphMode.NONE, ())
    assert "--enforce-eager" in launch.argv
    assert "--compilation-config" not in launch.argv


@pytest.mark.parametrize(
    ("words", "options"),
    [("", {"graph_mode": "FULL_AND_PIECEIWSE"}), ("-cc.cudagraph_mode FULL_AND_PIECEIWSE", {})],
)
def test_a_misspelt_mode_gets_a_suggestion(draft, words, options):
    with pytest.raises(UsageError) as caught:
        draft(*words.split(), **options)
    assert "Did you mean full_and_piecewise?" in caught.value.fix


def test_full_is_lowered_on_310p_unless_workarounds_are_off(draft):
    launch = draft(soc="310p3", graph_mode="full")
    assert (launch.requested_mode, compilation(launch)["cudagraph_mode"]) == (
        GraphMode.FULL,
        "FULL_DECODE_ONLY",
    )
    assert "full_decode_only" in launch.warnings[0].title
    assert draft(soc="310p3", graph_mode="full", workarounds=False).graph_mode is GraphMode.FULL


@pytest.mark.parametrize(
    ("drafts", "options", "mode"),
    [
        ("-sc.method=ngram", {}, GraphMode.NONE),
        ("-sc.model=[ngram]", {"graph_mode": "piecewise"}, GraphMode.NONE),
        ("-sc.method=ngram", {"workarounds": False}, GraphMode.FULL_DECODE_ONLY),
        ("-sc.method=ngram", {"engine": "0.18.0"}, GraphMode.FULL_DECODE_ONLY),
        ("-sc.method=mtp", {}, GraphMode.FULL_DECODE_ONLY),
    ],
)
def test_ngram_drafts_are_kept_out_of_graphs_on_310p(draft, drafts, options, mode):
    assert draft(drafts, soc="310p3", **options).graph_mode is mode


@pytest.mark.parametrize(("env", "most"), [({}, 11), ({"HCCL_OP_EXPANSION_MODE": "AIV"}, 17)])
def test_piecewise_sizes_fit_the_stream_budget(draft, env, most):
    shape = {"config": {"num_hidden_layers": 48}, "env": env}
    sizes = compilation(draft("-tp", "4", engine="0.18.0", **shape))["cudagraph_capture_sizes"]
    assert (len(sizes), sizes[0], sizes[-1]) == (most, 1, 256)
    for roomy in (
        {"engine": "0.23.0", "graph_mode": "piecewise"},
        {"engine": "0.18.0", "graph_mode": "full"},
    ):
        assert "cudagraph_capture_sizes" not in compilation(draft("-tp", "4", **roomy, **shape))


def test_pruning_the_users_own_sizes_is_said(draft):
    launch = draft("-tp", "4", "--cudagraph-capture-sizes", *map(str, range(1, 41)), engine="0.18.0")
    assert [problem.id for problem in launch.problems] == ["stream-budget"]
    assert len(launch.capture_sizes) == 15


def test_the_users_json_is_merged_with_ours(draft):
    launch = draft(
        "-cc", '{"custom_ops":["all"]}', "--additional-config", '{"weight_nz_mode":0}', virtual="310p3"
    )
    assert compilation(launch).keys() == {"cudagraph_mode", "cudagraph_capture_sizes", "custom_ops"}
    assert lookup(launch.flags, "additional-config.weight_nz_mode") == 0
    assert lookup(launch.flags, "additional-config.enable_cpu_binding") is False
    assert launch.argv.count("--additional-config") == 1


def test_vllms_config_file_is_read_and_the_command_line_wins(draft, tmp_path):
    (tmp_path / "c.yaml").write_text("tensor_parallel_size: 3\nseed: 1\nheadless: false\nport: 9001\n")
    launch = draft("--config", str(tmp_path / "c.yaml"), "--seed", "2")
    assert (launch.flags["seed"], launch.port) == ("2", 9001)
    assert not {"config", "headless"} & launch.flags.keys()
    assert [problem.id for problem in launch.problems] == ["tensor-parallel-heads"]


def test_the_plan_and_switched_variables_reach_ray_workers(draft, monkeypatch):
    monkeypatch.setenv("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY", "MINE")
    monkeypatch.setenv("VLLM_PLUGINS", "ascend")
    env = draft(fallbacks=("npu_rms_norm=torch",), env={"HCCL_BUFFSIZE": "8", "HCCL_IF_IP": "127.0.0.1"}).env
    assert Plan.from_environment(env).tier_of("npu::npu_rms_norm") is Tier.TORCH
    assert env["VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"] == "MINE,ASCEND_CLI_PLAN,ASCEND_CLI_REPORTS,HCCL_BUFFSIZE"
    assert env["VLLM_PLUGINS"] == "ascend,ascend_cli"


def test_an_inherited_variable_can_be_unset(draft, monkeypatch):
    monkeypatch.setenv("HCCL_OP_EXPANSION_MODE", "AIV")
    assert "HCCL_OP_EXPANSION_MODE" in draft().environment
    assert "HCCL_OP_EXPANSION_MODE" not in draft(env={"HCCL_OP_EXPANSION_MODE": None}).environment


@pytest.mark.parametrize(
    ("words", "devices"),
    [("", 1), ("-tp 2", 2), ("-tp 2 -dp 2", 4), ("-tp 2 -dp 4 -dpl 1", 2), ("-tp 2 -pp 2 --nnodes 2", 2)],
)
def test_the_virtual_npu_has_this_nodes_ranks(draft, words, devices):
    assert draft(*words.split(), virtual="910b3").env["ASCEND_VIRTUAL_DEVICES"] == str(devices)


def test_only_a_virtual_launch_can_import_the_virtual_npu(draft, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/usr/local/Ascend/python")
    monkeypatch.setenv("ASCEND_VIRTUAL_FAULTS", '["hang=aten::mm"]')
    virtual = draft(virtual="310p3").environment
    assert "standins" in virtual["PYTHONPATH"]
    assert "/usr/local/Ascend" not in virtual["PYTHONPATH"]
    assert "ASCEND_VIRTUAL_FAULTS" not in virtual
    assert draft().environment["PYTHONPATH"] == "/usr/local/Ascend/python"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": ("hang=aten::mm",)}, "only on the virtual NPU"),
        ({"virtual": "310p3", "faults": ("hnag=aten::mm",)}, "Bad --fault"),
        ({"virtual": "310p3", "faults": ("hang=aten::exponentail_",)}, "Unknown operator"),
        ({"virtual": "310p3", "faults": ("hang=aten::mm,with=aten::nonesuch",)}, "Unknown operator"),
        ({"virtual": "310p3", "engine": "0.19.1rc1"}, "Unknown virtual engine"),
        ({"virtual": "310p3", "soc": "910b3"}, "different chips"),
        ({"soc": "910a"}, "does not run on"),
        ({"engine": "0.99"}, "Unknown vllm-ascend release"),
        ({"python": "/nowhere/python"}, "no interpreter"),
        ({"python": "true"}, "not a Python interpreter"),
        ({"model": None}, "No model"),
        ({"node": 1}, "need a recipe with `nodes`"),
    ],
)
def test_bad_options(draft, options, message):
    with pytest.raises(UsageError, match=message):
        draft(**options)


def test_a_build_from_a_branch_counts_as_its_release():
    assert installed_release("0.23.0+g12ab").cann == "9.1.0"
    build = installed_release("0.21.0rc2.dev7+g12ab")
    assert build.version == "0.21.0rc1"
    assert build.has(Feature.FULL_AND_PIECEWISE)
    assert not build.has(Feature.STREAM_BUDGET)


def test_the_block_size_is_set_where_vllm_ascend_would_not(draft):
    off = ("--no-enable-chunked-prefill", "--no-enable-prefix-caching")
    assert "block-size" not in draft().flags
    assert draft(*off).flags["block-size"] == 128
    assert str(draft(*off, "--block-size", "64").flags["block-size"]) == "64"


def test_a_launch_does_not_change_with_the_process(write_model, tmp_path, monkeypatch):
    write_model(tmp_path / "here" / "model", num_hidden_layers=7)
    (tmp_path / "here" / "mine.yaml").write_text("version: 1\nmodel: model\n")
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("VLLM_API_KEY", "the first")
    launch = plan_launch(LaunchOptions(recipe="mine.yaml", virtual="310p3"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VLLM_API_KEY", "the second")
    monkeypatch.setenv("ASCEND_LAUNCH_BLOCKING", "1")
    for planned in (launch, replan(launch, launch.options)):
        assert (planned.api_key, planned.model.facts.layers) == ("the first", 7)
        assert planned.machine.cwd == tmp_path / "here"
        assert "ASCEND_LAUNCH_BLOCKING" not in planned.environment
