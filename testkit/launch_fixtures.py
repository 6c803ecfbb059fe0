import json
import os

import pytest

from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch

# The shape of Qwen3-8B.
CONFIG = {
    "model_type": "qwen3",
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
}


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch, tmp_path):
    """No variable of the developer's reaches a plan, and no model of theirs is found."""
    for name in os.environ:
        if name.startswith(
            ("VLLM_", "ASCEND_", "HCCL_", "GLOO_", "OMP_", "TASK_QUEUE", "PYTORCH_NPU", "HF_TOKEN")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
    monkeypatch.setenv("MODELSCOPE_CACHE", str(tmp_path / "ms"))


@pytest.fixture
def write_model(tmp_path):
    def write(folder=None, **changes):
        folder = folder or tmp_path / "model"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(CONFIG | changes))
        return folder

    return write


@pytest.fixture
def draft(write_model):
    """A dry run's launch, with its errors left in `problems`. Words are flags for `vllm serve`."""

    def plan(*engine_args, config=None, **options):
        defaults = {} if "virtual" in options else {"soc": "910b3", "engine": "0.23.0"}
        if "model" not in options:
            defaults["model"] = str(write_model(**config or {}))
        return draft_launch(LaunchOptions(**defaults | options, engine_args=engine_args), dry_run=True)

    return plan
