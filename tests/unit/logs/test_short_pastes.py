"""A few lines that were pasted into a report, without the rest of their log."""

import pytest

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


@pytest.mark.parametrize("following", ["    assert blocks", "error: no such thing", "The next line"])
def test_the_longest_line_is_not_taken_for_a_wrapped_one(following):
    text = f"this is the longest line of the paste, and it ends in a word\n{following}\n".encode()
    assert b"".join(whole for _, whole in rejoined([text])) == text


def test_a_benchmark_client_needs_no_platform(first):
    notice = "INFO 01-02 03:04:05 [__init__.py:1] vLLM is running on UnspecifiedPlatform"
    assert not first(f"{notice}\n==== Serving Benchmark Result ====").is_error
