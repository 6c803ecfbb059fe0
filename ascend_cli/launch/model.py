"""What a model's `config.json` and weight files say about it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_cli.errors import UsageError
from ascend_cli.textfile import read_text

_MOST_BYTES = 64 * 2**20
_LENGTH_KEYS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
_EXPERT_KEYS = ("num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts")
_TEXT_KEYS = ("text_config", "llm_config", "language_config", "thinker_config")


@dataclass(frozen=True)
class ModelFacts:
    """None is "not known". A check that needs such a fact is left to the engine."""

    dtype: str | None = None
    layers: int | None = None
    heads: int | None = None
    kv_heads: int | None = None
    head_size: int | None = None
    max_length: int | None = None
    experts: int = 0
    mla: bool = False
    # Some layers keep a recurrent state instead of a KV cache.
    hybrid: bool = False
    sliding_window: bool = False
    quantization: str | None = None
    # As loaded. From the files where they are here, else a low estimate from the shape.
    weight_bytes: int | None = None

    @property
    def is_dense(self) -> bool:
        """Known to be a plain transformer: no experts, latent attention or recurrent layers."""
        return bool(self.layers) and not (self.experts or self.mla or self.hybrid)

    def kv_bytes_per_token(self, tensor_parallel: int) -> int | None:
        """On one chip, in a 16-bit cache, where every layer attends to every token."""
        if (
            self.mla
            or self.hybrid
            or self.sliding_window
            or not (self.layers and self.kv_heads and self.head_size)
        ):
            return None
        return 2 * 2 * self.layers * max(1, self.kv_heads // tensor_parallel) * self.head_size


def read_config(path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    try:
        config = json.loads(text)
    except (ValueError, RecursionError) as error:
        pointer = text.startswith("version https://git-lfs")
        raise UsageError(
            f"{path} is not valid JSON: {'it is a Git LFS pointer' if pointer else error}.",
            "Run `git lfs pull` there." if pointer else "Correct it, or download the model again.",
        ) from error
    if not isinstance(config, dict):
        raise UsageError(f"{path} does not hold a JSON object.", "Correct it, or download the model again.")
    return config


def read_facts(config: Mapping[str, Any], folder: Path | None, quantized: bool) -> ModelFacts:
    """`quantized` says that the launch asks for quantisation, whatever the config says."""
    text = dict(config)
    while inner := next((text.pop(key) for key in _TEXT_KEYS if isinstance(text.get(key), dict)), None):
        text.update(inner)
    heads = _number(text, "num_attention_heads", "n_head")
    hidden = _number(text, "hidden_size", "n_embd")
    kv_heads = _number(text, "num_key_value_heads", "multi_query_group_num", "num_kv_heads")
    kinds = str(text.get("layer_types") or text.get("layers_block_type") or "")
    dtype = text.get("dtype") or text.get("torch_dtype")
    quantization = _quantization(text, folder)
    stored = stored_bytes(folder) if folder else None
    if stored and dtype == "float32":
        stored //= 2
    # With four bits a weight, the least that any scheme here takes, unless the scheme is known to use eight.
    width = 2.0 if not (quantized or quantization) else 1.0 if quantization == "fp8" else 0.5
    return ModelFacts(
        dtype=dtype if isinstance(dtype, str) else None,
        layers=_number(text, "num_hidden_layers", "n_layer", "num_layers"),
        heads=heads,
        kv_heads=kv_heads or (1 if text.get("multi_query") else heads),
        head_size=_number(text, "head_dim") or (hidden // heads if hidden and heads else None),
        max_length=_max_length(text),
        experts=_number(text, *_EXPERT_KEYS) or 0,
        mla=_number(text, "kv_lora_rank") is not None,
        hybrid="linear" in kinds
        or "mamba" in kinds
        or any(k.startswith(("linear_conv", "mamba_")) for k in text),
        sliding_window=bool(text.get("sliding_window")) and text.get("use_sliding_window") is not False,
        quantization=quantization,
        weight_bytes=stored
        if stored and (quantization or not quantized)
        else int(_parameters(text) * width) or None,
    )


def _number(config: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these that is a count, which a converted config may write as 2048.0 or "2048"."""
    written = (re.fullmatch(r"([1-9][0-9]{0,11})(?:\.0)?", str(config.get(key))) for key in keys)
    return next((int(match[1]) for match in written if match), None)


def _max_length(config: Mapping[str, Any]) -> int | None:
    """The longest context that vLLM accepts for it."""
    length = min(filter(None, (_number(config, key) for key in _LENGTH_KEYS)), default=None)
    rope = config.get("rope_parameters") or config.get("rope_scaling")
    if (
        length
        and isinstance(rope, dict)
        and isinstance(rope.get("factor"), int | float)
        and 1 <= rope["factor"] < 2**20
    ):
        kind = rope.get("rope_type") or rope.get("type")
        if kind == "yarn":
            length = _number(rope, "original_max_position_embeddings") or length
        if kind not in ("su", "longrope", "llama3") and "gemma3" not in str(config.get("model_type")):
            length = int(length * rope["factor"])
    return length


def _quantization(config: Mapping[str, Any], folder: Path | None) -> str | None:
    if folder and (folder / "quant_model_description.json").exists():
        return "ascend"
    settings = config.get("quantization_config")
    return str(settings.get("quant_method", "ascend")) if isinstance(settings, dict) else None


def stored_bytes(folder: Path) -> int | None:
    """Some repositories hold their weights twice, in two formats."""
    for pattern in ("model*.safetensors", "quant_model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if total := sum(path.stat().st_size for path in folder.glob(pattern) if path.exists()):
            return total
    return None


def _parameters(config: Mapping[str, Any]) -> int:
    hidden, layers = _number(config, "hidden_size") or 0, _number(config, "num_hidden_layers") or 0
    dense = _number(config, "intermediate_size") or 0
    matrices = 3 if config.get("hidden_act") == "silu" else 2
    if experts := _number(config, *_EXPERT_KEYS):
        sparse = layers - (_number(config, "first_k_dense_replace") or 0)
        sparse //= _number(config, "decoder_sparse_step", "interleave_moe_layer_step") or 1
        width = sparse * experts * (_number(config, "moe_intermediate_size") or dense)
    else:
        width = layers * dense
    return hidden * (matrices * width + 2 * hidden * layers + (_number(config, "vocab_size") or 0))
