import json

import pytest

P310, NEW = {"soc": "310p3"}, {"engine": "0.35.0rc1"}
QWEN3_32B = {
    "hidden_size": 5120,
    "intermediate_size": 25600,
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
}
LONG = {"max_position_embeddings": 131072}
YARN = json.dumps(
    {"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}}
)
FP8, MLA = {"quant_method": "fp8"}, {"kv_lora_rank": 512}
MISSPELT = "--additional-config.ascend_compilation_config.enable_npu_graph_ex=false"


@pytest.mark.parametrize(
    ("words", "options", "found", "advice"),
    [
        ("--dtype float16 --dtype bfloat16", P310, "dtype", "--dtype float16"),
        ("--dtype auto", P310, "dtype", "--dtype float16"),
        ("--dtype fp16", {}, "dtype", "float16"),
        ("--kv-cache-dtype fp8", {}, "kv-cache-dtype", "Leave out"),
        ("-tp 3", {}, "tensor-parallel-heads", "one of: 1, 2, 4, 8, 16, 32."),
        (
            "-tp 6",
            {"config": {"num_attention_heads": 24}},
            "tensor-parallel-heads",
            "one of: 1, 2, 4, 8, 24.",
        ),
        ("-tp 4", {"env": {"ASCEND_RT_VISIBLE_DEVICES": "0,1"}}, "too-few-chips", "--tensor-parallel-size"),
        ("", {**P310, "config": QWEN3_32B}, "memory", "Raise --tensor-parallel-size"),
        ("--max-model-len 131072", {**P310, "config": LONG}, "memory", "at most about 65536"),
        ("--gpu-memory-utilization 0.1", {}, "memory", "--gpu-memory-utilization"),
        ("--kv-cache-memory-bytes 60G", {}, "memory", "Lower --kv-cache-memory-bytes"),
        ("--kv-cache-memory-bytes 1G", {}, "memory", "lower --max-model-len"),
        ("--gpu-memory-utilization 0.1 --kv-cache-memory-bytes 8G", P310, "memory", "utilization"),
        ("--gpu-memory-utilization 0.1 --kv-cache-memory 8G", {"engine": "0.18.0"}, "memory", "utilization"),
        ("--max-modle-len 4096", {}, "misspelt-flag", "Did you mean --max-model-len?"),
        ("--tensor_paralel_size=2", {}, "misspelt-flag", "Did you mean --tensor-parallel-size?"),
        ("--no-enable-prefix-cashing", {}, "misspelt-flag", "Did you mean --no-enable-prefix-caching?"),
        ("--compilaton-config.mode=3", {}, "misspelt-flag", "Did you mean --compilation-config?"),
        ("--max-num 4", {}, "misspelt-flag", "--max-num-seqs"),
        ("--max-model-len 128K", {}, "context-too-long", "40960"),
        ("--max-num-seqs 64 --max-num-batched-tokens 32", {}, "batch-too-small", "raise"),
        ("", {**P310, "config": {"kv_lora_rank": 512}}, "no-mla", "A2"),
        ("", {**P310, "config": {"head_dim": 512}}, "head-size", "A2"),
        ("", {"env": {"ASCEND_LAUNCH_BLOCKING": "1"}}, "launch-blocking-with-graphs", "--graph-mode none"),
        ("", {"env": {"TASK_QUEUE_ENABLE": "2"}}, "task-queue-with-graphs", "TASK_QUEUE_ENABLE=1"),
        ("", {"env": {"VLLM_PLUGINS": "other"}}, "plugin-excluded", "--unset VLLM_PLUGINS"),
        ("-cc.mode=0", {"graph_mode": "piecewise"}, "piecewise-without-compile", "full_decode_only"),
        (MISSPELT, NEW, "unknown-config-key", "Did you mean ascend_compilation_config.enable_npugraph_ex?"),
        ("--additional-config.enable_async_exponential=true", NEW, "unknown-config-key", "Leave it out"),
        ("", {**NEW, "env": {"VLLM_USE_V2_MODEL_RUNNER": "0"}}, "v2-runner-only", "--unset"),
        ("-ep", {**NEW, **P310}, "310p-v2-runner", "--without enable-expert-parallel"),
        ("-dp 2", {**NEW, **P310}, "310p-v2-runner", "data-parallel-size"),
        ("-sc.method ngram", {**NEW, **P310}, "310p-v2-runner", "speculative-config"),
        ("", {"recipe": "qwen3-8b", **P310}, "recipe-family", "ascend recipes --soc 310P"),
        (
            "--additional-config.ascend_compilation_config.enable_static_kernel=true",
            {"virtual": "910b3"},
            "not-virtual",
            "=false",
        ),
        ("", {"virtual": "910b3", "config": {"kv_lora_rank": 512}}, "not-virtual", "dense model"),
        ("", {"virtual": "310p3", "config": {"kv_lora_rank": 512}}, "no-mla", "A2"),
        ("", {"virtual": "310p3", "config": {"linear_conv_kernel_dim": 4}}, "not-virtual", "dense model"),
        ("", {"virtual": "a5", "config": {"quantization_config": FP8}}, "not-virtual", "unquantised"),
        ("--kv-cache-dtype fp8", {"virtual": "a5"}, "not-virtual", "Leave out"),
        ("--enable-sleep-mode", {"virtual": "910b3"}, "not-virtual", "--without enable-sleep-mode"),
        ("--enable-lora", {"virtual": "910b3"}, "not-virtual", "--without enable-lora"),
        ("-ep -tp 2", {"virtual": "a3"}, "not-virtual", "--without enable-expert-parallel"),
        ("", {"soc": "910_9363"}, "soc-too-new", "later release"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix(draft, words, options, found, advice):
    [problem] = [problem for problem in draft(*words.split(), **options).problems if problem.is_error]
    assert problem.id == found
    assert advice in problem.fix


@pytest.mark.parametrize(
    ("words", "options", "found", "advice"),
    [
        (MISSPELT, {}, "unknown-config-key", "Did you mean ascend_compilation_config.enable_npugraph_ex?"),
        (
            "--additional-config.fuse_norm_quant=false",
            {},
            "unknown-config-key",
            "compilation_config.fuse_norm_quant",
        ),
        (
            "--additional-config.weight_nz_mode=0",
            {"engine": "0.18.0"},
            "unknown-config-key",
            "VLLM_ASCEND_ENABLE_NZ",
        ),
        ("", {"env": {"VLLM_ASCEND_ENABLE_TOPK_OPTIMIZE": "1"}}, "ignored-variable", "Unset"),
        (
            "",
            {"env": {"VLLM_ASCEND_ENABLE_FLASHCOM1": "1"}},
            "ignored-variable",
            "VLLM_ASCEND_ENABLE_FLASHCOMM1",
        ),
        ("", {**NEW, "env": {"VLLM_ASCEND_ENABLE_NZ": "0"}}, "ignored-variable", "weight_nz_mode"),
        ("--dtype half", {**NEW, "virtual": "910b3", "config": MLA}, "virtual-mla-dtype", "bfloat16"),
        (
            "",
            {**NEW, "virtual": "910b3", "config": {**MLA, "torch_dtype": "float16"}},
            "virtual-mla-dtype",
            "bfloat16",
        ),
        ("", {**NEW, "env": {"ASCEND_LAUNCH_BLOCKING": "1"}}, "launch-blocking-with-graphs", "--unset"),
        ("", {"engine": "0.18.0", "graph_mode": "full_and_piecewise"}, "graph-mode-rewritten", "0.21"),
        ("-tp 2 --cudagraph-capture-sizes 1 2 4", P310, "310p-event-ids", "two sizes"),
        ("--our-own-thing 3", {}, "unknown-flag", "plugin"),
        ("--use-prefix-caching", {}, "unknown-flag", "Did you mean --enable-prefix-caching?"),
        ("", {"env": {"ASCEND_RT_VISIBLE_DEVICES": "10,9"}}, "visible-devices-order", "9,10"),
        ("--host 0.0.0.0", {}, "open-server", "VLLM_API_KEY"),
        ("", {"recipe": "qwen3-next-80b-a3b", "engine": "0.18.0"}, "recipe-release", ""),
    ],
)
def test_what_is_ignored_or_risky_gets_a_warning(draft, words, options, found, advice):
    [problem] = draft(*words.split(), **options).problems
    assert (problem.id, problem.is_error) == (found, False)
    assert advice in problem.fix


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("-tp 16", {}),
        ("--dtype half", P310),
        ("--additional-config.ascend_compilation_config.fuse_norm_quant=true", {"virtual": "910b3"}),
        ("", {**NEW, "virtual": "910b3", "config": MLA}),
        ("--dtype half", {**NEW, "config": MLA}),
        ("", {**NEW, "virtual": "910b3", "config": {"linear_conv_kernel_dim": 4}}),
        ("--gpu-memory-utilization 0.1 --kv-cache-memory-bytes 8G", {}),
        ("--gpu-memory-utilization 0.1 --kv-cache-memory 8589934592", {}),
        ("--trust-remote --enable_prefix_caching --no-async-sched --attention-config.backend=X -O3", {}),
        ("", {"env": {"ASCEND_RT_VISIBLE_DEVICES": "9,10"}}),
        ("--dtype auto", {**P310, "config": {"torch_dtype": "float16"}}),
        ("--kv-cache-dtype fp8", {"soc": "950pr"}),
        ("-tp 2", {**P310, "config": QWEN3_32B}),
        ("-q ascend", {**P310, "config": QWEN3_32B}),
        ("--max-model-len 131072", {"config": LONG}),
        ("--max-model-len auto", P310),
        (f"--max-model-len 131072 --hf-overrides {YARN.replace(' ', '')}", {}),
        ("--max-model-len 65536", {"env": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}}),
        ("", {"env": {"ASCEND_LAUNCH_BLOCKING": "1"}, "graph_mode": "none"}),
        ("-cc.mode=0", {}),
        ("--additional-config.weight_nz_mode=0 --additional-config.eplb_config.anything=1", NEW),
        ("", {"env": {"VLLM_ASCEND_ENABLE_NZ": "0"}}),
        ("--host 0.0.0.0 --api-key hush-hush", {}),
    ],
)
def test_what_can_work_passes_without_a_word(draft, words, options):
    assert draft(*words.split(), **options).problems == ()


def test_memory_goes_by_the_weight_files_where_they_are_here(draft, write_model):
    folder = write_model()
    for name in ("model-1.safetensors", "model-2.safetensors", "consolidated.safetensors"):
        with (folder / name).open("wb") as file:
            file.truncate(30 * 2**30)
    [problem] = draft(model=str(folder)).problems
    assert "60.0 GB for weights" in problem.title
    assert draft("-tp", "2", model=str(folder)).problems == ()
