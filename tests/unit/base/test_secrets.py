import json

import pytest

from ascend_cli.base.secrets import is_secret, redact, redact_argv, redact_env


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve m --api-key hush123 --port 1",
        "vllm serve m --api-key hush123 hush456 --port 1",
        "--api_key='hush 123'",
        "non-default args: {'api_key': ['hush1', 'hush2'], 'port': 1}",
        "Namespace(hf_token='hush123', port=1)",
        "export MODELSCOPE_API_TOKEN=hush123",
        "AWS_SECRET_ACCESS_KEY: hush123",
        "Authorization: Bearer hush123.x",
        "https://user:hush123@mirror.example/simple",
        "GET /x?token=hush123&y=1",
        "hf_" + "hush" * 9,
        "sk-" + "hush" * 9,
    ],
)
def test_a_key_is_removed_and_stays_so(text):
    assert "hush" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "--max-num-batched-tokens 512 --tokenizer t --ssl-keyfile k.pem",
        "eos_token: '<eos>', pad_token='x', max_tokens=8, KeyError: 'key'",
        "api_key=None, hf_token: None",
        "Set VLLM_API_KEY, or give --api-key.",
        "http://127.0.0.1:8000/v1/models",
    ],
)
def test_what_is_no_key_is_left_alone(text):
    assert redact(text) == text


def test_known_values_and_our_own_variables_are_removed_anywhere(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-shell")
    assert redact("a from-the-shell b given-here c", ["given-here"]) == "a <redacted> b <redacted> c"


def test_json_stays_json():
    cleaned = json.loads(redact(json.dumps({"api_key": ["a", "b"], "password": "c", "port": 1})))
    assert cleaned == {"api_key": ["<redacted>"] * 2, "password": "<redacted>", "port": 1}


def test_arguments_and_variables():
    assert redact_argv(["--api-key", "a", "b", "-tp", "2", "--hf-token=c", "--seed", "1"]) == [
        *("--api-key", "<redacted>", "<redacted>", "-tp", "2", "--hf-token=<redacted>", "--seed", "1")
    ]
    assert redact_env({"HF_TOKEN": "a", "HF_HOME": "b"}) == {"HF_TOKEN": "<redacted>", "HF_HOME": "b"}
    assert not any(map(is_secret, ["max-num-batched-tokens", "TOKENIZERS_PARALLELISM", "ssl-keyfile"]))
