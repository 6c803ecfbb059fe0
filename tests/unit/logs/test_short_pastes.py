"""A few lines that were pasted into a report, without the rest of their log."""

import pytest

from ascend_cli.doctor.files import examine_files
from ascend_cli.knowledge.load import Language, bundled
from ascend_cli.logs.rows import rejoined

DEVICE_FAULT = "RuntimeError: ACL stream synchronize failed, error code:507035\n"
NO_OPERATOR = "EZ3003: No supported Ops kernel and engine are found for [Foo1]\n"


KINDS = [
    ("library-does-not-fit", 'File "/w/site-packages/transformers/a.py", line 1, in load\n  x = y'),
    ("feature-failure", 'File "/w/site-packages/torch/_dynamo/convert.py", line 1, in step\n  x = y'),
    ("cuda-only-code", "RuntimeError: operator _C::foo does not exist"),
    ("source-does-not-compile", "a.o: undefined reference to `foo'"),
    ("value-has-another-type", "TypeError: linear(): argument 'input' must be Tensor, not tuple"),
    ("object-lacks-attribute", "AttributeError: property 'x' of 'Foo' object has no setter"),
    ("model-config-not-understood", "TypeError: Invalid type of HuggingFace processor."),
    ("model-not-found", "requests.exceptions.ProxyError: refused"),
    ("model-does-not-compile", "RuntimeError: Worker failed with error 'Constraints violated (n)!'"),
    ("dependency-conflict", "ERROR: Cannot install one==1 and other"),
    ("weight-names-differ", "ERROR 01-02 03:04:05 [engine.py:1] 'model.layers.3.mlp.up_proj.weight'"),
    ("weight-names-differ", "KeyError: 'quant_method'"),
    ("layer-not-registered", "ERROR 01-02 03:04:05 [engine.py:1] 'model.layers.3.self_attn.attn'"),
    ("vector-core-exception", "[ERROR] RUNTIME(1,x): there is an exception of aivec error, core id is 1"),
    ("aicore-exception", "[ERROR] RUNTIME(1,x): there is an exception of aicore error, core id is 1"),
    ("model-not-found", "ValueError: no cached copy, and outgoing traffic has been disabled."),
    (
        "cuda-only-code",
        "NotImplementedError: Could not run 'vllm::foo' with arguments from the 'CPU' backend.",
    ),
    ("library-does-not-fit", "/w/site-packages/xgrammar/matcher.py:12:\nE   TypeError: bad operand"),
    ("python-too-old", "SyntaxError: invalid syntax"),
    ("no-platform", "INFO 01-02 03:04:05 [__init__.py:1] vLLM is running on UnspecifiedPlatform"),
    ("call-does-not-fit", "RuntimeError: npu::npu_foo() expected at most 3 argument(s) but received 5"),
    ("name-undefined", "TypeError: 'NoneType' object is not callable"),
    ("cause-not-shown", "[ERROR] TBE Subprocess raise error[], main process disappeared!"),
    ("model-config-not-understood", "ValueError: Unrecognized configuration class <class 'Foo'>"),
    ("atb-setup-failed", "RuntimeError: FooOperation CreateOperation failed!"),
    ("shapes-differ", "ValueError: could not broadcast input array from shape (98,) into shape (96,)"),
    ("host-pinned-oom", "RuntimeError: Unable to pin host memory with error code: -1"),
    ("aclop-during-capture", "Current npuStreamCaptureStatus: npuStreamCaptureStatusActive"),
    ("unknown-failure", "the runtime fails to register the widget, ret=4"),
]


@pytest.fixture
def first(examine):
    return lambda text: examine(f"{text}\n").findings[0]


@pytest.mark.parametrize(("kind", "text"), KINDS)
def test_the_kind_is_told_and_not_graded_as_known(kind, text, first):
    found = first(text)
    assert found.id == kind
    assert found.certainty in ("inferred", "unresolved")


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (NO_OPERATOR, "--dtype float16"),
        (
            'File "/w/vllm_ascend/core/scheduler.py", line 1, in schedule\nKeyError: 3',
            "ascend_scheduler_config",
        ),
        ("image: vllm-ascend:v0.11.0-310p\n" + DEVICE_FAULT, "-310p image"),
        ('curl x -d \'{"logit_bias": {"999999": 1}}\'\n' + DEVICE_FAULT, "vocab_size"),
        ('"response_format": {"type": "json_object"}\n' + DEVICE_FAULT, "xgrammar"),
        ("AttributeError: 'GDNBuilder' object has no attribute 'conv_state'", "--speculative-config"),
        ("AttributeError: 'Builder' object has no attribute 'cudagraph_support'", "--enforce-eager"),
        ("RuntimeError: Worker failed with error 'list index out of range'", "--speculative-config"),
        ("RuntimeError: NPU function error: SetCompileopt, error code is 500001", "decorator"),
    ],
)
def test_a_step_fits_what_the_paste_shows(text, step, first):
    assert step in first(text).fix


@pytest.mark.parametrize(
    ("operator", "feature"),
    [
        ("aclnnSwiGlu", "activation"),
        ("aclnnMatmul", "matrix products"),
        ("Conv3D", "multimodal"),
        ("RopeOperation", "rotary"),
        ("ReshapeCacheOperation", "attention"),
    ],
)
def test_an_operator_points_to_its_feature(operator, feature, first):
    assert feature in first(f"RuntimeError: the current working operator name is {operator}.").title


def test_an_operator_is_read_from_another_line_of_canns_text(first):
    assert "MoE" in first("OpName:[MoeInitRouting] rows must be positive\nTiling failed").title


def test_metrics_show_that_speculation_is_on(first):
    metrics = "INFO 01-02 03:04:05 [metrics.py:1] SpecDecoding metrics: Mean acceptance length: 2.1\n"
    assert "EAGLE), if on" in first(DEVICE_FAULT).fix
    assert "EAGLE): " in first(metrics + DEVICE_FAULT).fix


def test_no_feature_is_guessed_for_the_models_files(first):
    assert "--speculative-config" not in first("RuntimeError: the checkpoint ends early").fix


def test_a_paste_without_an_error_is_not_graded_as_known(first):
    found = first("vllm serve /m --data-parallel-size 2")
    assert (found.id, found.certainty) == ("nothing-recognised", "unresolved")
    assert "data parallelism" in found.cause


def test_the_title_quotes_the_error_and_not_the_command(first):
    command = "Client command: python3 client.py --ignore-invalid --num-prompts 200 --request-rate 16"
    title = first(f"{command}\npython3: can't open file 'client.py': No such file or directory").title
    assert "can't open file" in title
    assert "--num-prompts" not in title


@pytest.mark.parametrize(
    "following", ["    assert blocks", "assert blocks", "error: no such thing", "The next line"]
)
def test_the_longest_line_is_not_taken_for_a_wrapped_one(following):
    text = f"this is the longest line of the paste, and it ends in a word\n{following}\n".encode()
    assert b"".join(whole for _, whole in rejoined([text])) == text


def test_a_benchmark_client_needs_no_platform(first):
    notice = "INFO 01-02 03:04:05 [__init__.py:1] vLLM is running on UnspecifiedPlatform"
    assert not first(f"{notice}\n==== Serving Benchmark Result ====").is_error


V0 = 'File "/w/vllm/engine/multiprocessing/engine.py", line 1, in run_mp_engine\n'
SIZES = "RuntimeError: The size of tensor a ({}) must match the size of tensor b ({}) at dimension {}"


def frame(place, source="f()"):
    return f'File "/w/site-packages/{place}", line 1, in forward\n    {source}\n'


@pytest.mark.parametrize(
    ("text", "suspect"),
    [
        (SIZES.format(7168, 3584, 1), "tensor-parallel"),
        (SIZES.format(128, 1024, 0), "flashcomm"),
        (SIZES.format(64, 0, 0), "tensor-parallel"),
        (SIZES.format(2048, 2050, 0), "speculation"),
        ("vllm serve /m --kv-cache-dtype fp8\n" + DEVICE_FAULT, "kv-cache-dtype"),
        ("vllm serve /m/Odd-FP8\nAttributeError: 'Odd' object has no attribute 'x'", "fp8"),
        ("vllm serve /m/Odd-Reranker --enforce-eager\nIndexError: odd", "pooling"),
        ("Task run failed, stream_id=1206\n" + DEVICE_FAULT, "graphs"),
        ("NotImplementedError: cross-attention is missing", "encoder-decoder"),
        (frame("vllm/benchmarks/datasets.py") + "KeyError: 'x'", "benchmark-client"),
        (frame("vllm/entrypoints/openai/serving_chat.py") + "IndexError: odd", "api-server"),
    ],
)
def test_the_first_suspect_follows_the_evidence(text, suspect, first):
    assert first(text).suspects[0] == suspect


def test_no_feature_of_the_model_is_guessed_outside_it(first):
    assert first(frame("vllm/entrypoints/openai/serving_chat.py") + "IndexError: odd").suspects == (
        "api-server",
    )
    assert first("vllm serve /m\nRuntimeError: Failed to infer device type").suspects == ()


@pytest.mark.parametrize(("old", "before"), [(V0, "0.10"), ("[ERROR] 2025-04-16-13:55:33 ERR99999\n", "0.9")])
def test_an_old_release_is_named_and_gets_no_guess_of_newer_features(old, before, first):
    found = first(f"{old}IndexError: odd")
    assert found.suspects == ("model-code",)
    assert f"before {before}." in found.fix
    assert first("IndexError: odd").suspects == ("speculation", "graphs", "model-code")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (frame("vllm/model_executor/models/glm4.py"), "GLM-4."),
        (frame("vllm/model_executor/models/oddnet.py"), "oddnet."),
        ("vllm serve /m/Qwen3.5-27B/ --enforce-eager\n", "Qwen3.5 or Qwen3.6, which"),
        ("vllm serve /m/Qwen3-0.6B --enforce-eager\n", "Qwen3, which"),
    ],
)
def test_the_model_is_named(text, name, first):
    assert f"The model is {name}" in first(f"{text}IndexError: odd").cause


@pytest.mark.parametrize(("release", "is_older"), [("0.13.0", True), ("0.17.0rc1", False)])
def test_a_release_from_before_the_model_is_the_first_suspect(release, is_older, first):
    found = first(f"image: vllm-ascend:v{release}\nvllm serve /m/Qwen3.5-27B\nIndexError: odd")
    assert (found.suspects[0] == "model-code") == ("older than the support" in found.cause) == is_older


def test_the_error_of_an_import_says_more_than_a_missing_platform(first):
    notice = "INFO 01-02 03:04:05 [__init__.py:1] vLLM is running on UnspecifiedPlatform"
    assert first(f"ModuleNotFoundError: No module named 'odd'\n{notice}").id == "module-missing"


def test_a_cut_traceback_takes_its_error_from_the_line_above(first):
    stack = "Traceback (most recent call last):\n" + frame("vllm/a.py")
    assert first(f"Failed to import torch_npu.\n{stack}").id == "torch-npu-missing"
    assert "bug in the engine" not in first(stack).cause


@pytest.mark.parametrize("language", Language)
@pytest.mark.parametrize(
    ("symptom", "suspects"),
    [("wrong-output", ("graphs", "quantization", "data-parallel")), ("hang", ("data-parallel", "graphs"))],
)
def test_a_symptom_gets_the_suspects_of_its_launch(tmp_path, language, symptom, suspects):
    (tmp_path / "run.sh").write_text("vllm serve /m --quantization ascend --data-parallel-size 2\n")
    result = examine_files([str(tmp_path / "run.sh")], bundled(language), symptom=symptom)
    (found,) = result.findings
    assert (result.status, found.id, found.certainty) == (1, symptom, "unresolved")
    assert found.suspects[: len(suspects)] == suspects
    assert found.fix.splitlines()[-1].startswith("vllm serve /m")


@pytest.mark.parametrize(
    ("line", "kind"),
    [("Generated text: '!!!!!!!!!!!!'", "output-degenerate"), (DEVICE_FAULT, "vector-core-exception")],
)
def test_what_the_log_shows_comes_before_the_symptom(tmp_path, knowledge, line, kind):
    (tmp_path / "log").write_text(f"{line}\n")
    found = examine_files([str(tmp_path / "log")], knowledge, symptom="wrong-output").findings[0]
    assert (found.id, found.severity) == (kind, "error")


@pytest.mark.parametrize(
    ("text", "innocent"),
    [
        ("RuntimeError: Failed to get the backend image", "multimodal"),
        (f"what():  HCCL watchdog thread terminated with exception:\n{DEVICE_FAULT}", "collectives"),
        (
            f"args: --model /m --tensor-parallel-size 2 --port 1 --a --b\n{DEVICE_FAULT}",
            "speculation",
        ),
        ("ImportError: cannot import name 'OddFusedMoE'", "moe"),
        ("NPU function error: call aclnnSwiGlu failed, error code is 507014", "norms"),
    ],
)
def test_a_feature_that_is_only_mentioned_or_is_not_given_is_no_suspect(text, innocent, first):
    assert innocent not in first(text).suspects


def test_a_line_of_a_known_kind_says_more_than_a_cut_stack(first):
    stack = 'Traceback (most recent call last):\n  File "/w/site-packages/pip/a.py", line 1, in f\n    g()'
    text = f"ERROR: Failed to build 'x' when installing build dependencies\nException information:\n{stack}"
    assert first(text).id == "build-requirements-not-installed"


@pytest.mark.parametrize(
    "beside",
    [
        'Traceback (most recent call last):\n  File "/w/vllm/v1/engine/core.py", line 1, in f\n    g()',
        "RuntimeError: Engine core initialization failed. See root cause above.",
        "[ERROR] 2026-05-28-03:53:39 (PID:1, Device:0, RankID:-1) ERR99999 UNKNOWN applicaiton exception",
        "PyTorch version: 2.7.1+cpu\nVulnerability Itlb multihit: KVM: Mitigation: VMX unsupported.",
    ],
)
@pytest.mark.parametrize("is_above", [True, False])
def test_a_message_without_its_type_is_read_beside_what_says_less(beside, is_above, first):
    lines = ["Read-only file system: '/w/kernel'", beside]
    assert first("\n".join(lines if is_above else lines[::-1])).id == "path-not-writable"


OUTER = 'Traceback (most recent call last):\n  File "/w/vllm/v1/engine/core.py", line 1, in f\n    g()\n'
INNER = '  File "/w/vllm_ascend/lora/punica_npu.py", line 1, in f\n    g()\n'


@pytest.mark.parametrize(
    "text",
    [
        f"{OUTER}Traceback (most recent call last):\n{INNER}",
        f"{INNER}{OUTER}IndexError: odd",
        f"{INNER}{DEVICE_FAULT}",
        f"{INNER}\ncurl: (52) Empty reply from server",
        f"{OUTER}x = self.lora_a[n]\nKeyError: 'odd'",
        INNER.partition("/w")[2],
        f'{OUTER}  File "<eval_with_key>.3", line 2, in forward\n    x = torch.ops._C_ascend.bgmv_shrink(a)',
    ],
)
def test_a_feature_is_found_in_any_part_of_a_stack_that_came_in_pieces(text, first):
    assert first(text).suspects[0] == "lora"


def test_a_long_command_leaves_a_paste_short(first):
    command = "vllm serve /m \\\n" + "".join(f"  --flag-{n} 1 \\\n" for n in range(50)) + "  --port 1\n"
    assert first(f"{command}curl: (7) Failed to connect\n" + "then\n" * 5).id == "server-not-reached"


def test_the_model_is_known_by_a_name_outside_the_launch(first):
    assert first(f"- /data/Qwen3-Embedding-0.6B:/model\n{DEVICE_FAULT}").suspects[0] == "pooling"
    assert "pooling" not in first(f"Qwen3-Embedding-0.6B and Qwen3-8B\n{DEVICE_FAULT}").suspects
