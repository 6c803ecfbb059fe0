"""What a model's files say about it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.text import read_verbatim, repair_json
from ascend_cli.launch.flags import Flags, lookup, merge_flags

_MOST_BYTES = 64 * 2**20
_LENGTH_KEYS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
_EXPERT_KEYS = ("num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts")
_TEXT_KEYS = ("text_config", "llm_config", "language_config", "thinker_config")

_DESCRIPTION = "quant_model_description.json"
_YARNS = ("yarn", "deepseek_yarn", "deepseek_llama_scaling")


@dataclass(frozen=True)
class ModelFacts:
    """What a model's files say. None means "not known", and a check that needs such a fact is left out."""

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
    # The size of the loaded weights. It comes from the files if they are here, and else is a low estimate.
    weight_bytes: int | None = None
    # The schemes of its quantised layers as ModelSlim names them, such as W8A8_DYNAMIC, where they are known.
    schemes: frozenset[str] = frozenset()
    quantized_cache: bool = False
    model_type: str = ""
    # An indexer chooses the tokens that latent attention reads.
    sparse_attention: bool = False

    @property
    def is_dense(self) -> bool:
        """Whether the model is known to have no experts, latent attention or recurrent layers."""
        return bool(self.layers) and not (self.experts or self.mla or self.hybrid)

    def kv_bytes_per_token(self, tensor_parallel: int) -> int | None:
        """One token's bytes in a 16-bit KV cache on one chip, if every layer attends to every token."""
        if (
            self.mla
            or self.hybrid
            or self.sliding_window
            or not (self.layers and self.kv_heads and self.head_size)
        ):
            return None
        return 2 * 2 * self.layers * max(1, self.kv_heads // tensor_parallel) * self.head_size


def read_config(path: Path) -> dict[str, Any]:
    text = read_verbatim(path, _MOST_BYTES)
    try:
        config = json.loads(repair_json(text))
    except (ValueError, RecursionError) as error:
        pointer = text.startswith("version https://git-lfs")
        raise UsageError(
            f"{path} is not valid JSON: {'it is a Git LFS pointer' if pointer else error}.",
            "Run `git lfs pull` there." if pointer else "Correct it, or download the model again.",
        ) from error
    if not isinstance(config, dict):
        raise UsageError(f"{path} does not hold a JSON object.", "Correct it, or download the model again.")
    return config


def read_facts(config: Mapping[str, Any], folder: Path | None, flags: Flags, scales_yarn: bool) -> ModelFacts:
    """`scales_yarn` says that the engine's vLLM multiplies the context by YaRN's factor."""
    text = _text_config(merge_flags(config, lookup(flags, "hf-overrides") or {}))
    quantized = "quantization" in flags
    heads = _number(text, "num_attention_heads", "n_head")
    hidden = _number(text, "hidden_size", "n_embd")
    kv_heads = _number(text, "num_key_value_heads", "multi_query_group_num", "num_kv_heads")
    kinds = str(text.get("layer_types") or text.get("layers_block_type") or "")
    dtype = text.get("dtype") or text.get("torch_dtype")
    quantization = _quantization(text, folder)
    description = _description(folder)
    # vLLM builds what the config says. With dummy weights, or another shape, the files hold something else.
    as_stored = flags.get("load-format") != "dummy" and _parameters(text) >= _parameters(_text_config(config))
    stored = stored_bytes(folder) if folder and as_stored else None
    if stored and dtype == "float32":
        stored //= 2
    # Assume four bits a weight, the least that any scheme here takes, unless the scheme is known to use
    # eight.
    width = 2.0 if not (quantized or quantization) else 1.0 if quantization == "fp8" else 0.5
    return ModelFacts(
        dtype=dtype if isinstance(dtype, str) else None,
        layers=_number(text, "num_hidden_layers", "n_layer", "num_layers"),
        heads=heads,
        kv_heads=kv_heads or (1 if text.get("multi_query") else heads),
        head_size=_number(text, "head_dim") or (hidden // heads if hidden and heads else None),
        max_length=_max_length(text, scales_yarn),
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
        schemes=_schemes(text, description),
        quantized_cache=any(description.get(key) for key in ("kv_cache_type", "fa_quant_type")),
        model_type=str(text.get("model_type") or ""),
        sparse_attention="index_topk" in text,
    )


def stored_bytes(folder: Path) -> int | None:
    """The size of the weight files of one format.

    Some repositories hold their weights twice, in two formats.
    """
    for pattern in ("model*.safetensors", "quant_model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if total := sum(path.stat().st_size for path in folder.glob(pattern) if path.exists()):
            return total
    return None


def _text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    text = dict(config)
    while inner := next((text.pop(key) for key in _TEXT_KEYS if isinstance(text.get(key), dict)), None):
        text.update(inner)
    return text


def _number(config: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these keys' values that is a count. A converted config may write 2048.0 or "2048"."""
    written = (re.fullmatch(r"([1-9][0-9]{0,11})(?:\.0)?", str(config.get(key))) for key in keys)
    return next((int(match[1]) for match in written if match), None)


def _max_length(config: Mapping[str, Any], scales_yarn: bool) -> int | None:
    """The longest context that vLLM accepts for the model."""
    stated = _number(config, "model_max_length")
    length = stated or min(filter(None, (_number(config, key) for key in _LENGTH_KEYS)), default=None)
    rope = config.get("rope_parameters") or config.get("rope_scaling")
    if (
        length
        and isinstance(rope, dict)
        and isinstance(rope.get("factor"), int | float)
        and 1 <= rope["factor"] < 2**20
    ):
        kind = rope.get("rope_type") or rope.get("type")
        if kind in _YARNS and not scales_yarn:
            return length
        if kind == "yarn":
            length = _number(rope, "original_max_position_embeddings") or length
        if kind not in ("su", "longrope", "llama3") and "gemma3" not in str(config.get("model_type")):
            length = int(length * rope["factor"])
    return length and max(length, stated or 0)


def _description(folder: Path | None) -> Mapping[str, Any]:
    """ModelSlim's scheme for each weight. The engine reports a broken file, so here it only says nothing."""
    try:
        return read_config(folder / _DESCRIPTION) if folder and (folder / _DESCRIPTION).exists() else {}
    except UsageError:
        return {}


def _schemes(config: Mapping[str, Any], description: Mapping[str, Any]) -> frozenset[str]:
    if described := {str(value) for key, value in description.items() if key.endswith(".weight")}:
        return frozenset(described - {"FLOAT"})
    groups = lookup(config, "quantization_config.config_groups")
    if isinstance(groups, dict):
        return frozenset(map(_compressed_scheme, groups.values()))
    method = lookup(config, "quantization_config.quant_method")
    return frozenset({str(method).upper()} if method not in (None, "ascend") else ())


def _compressed_scheme(group: Any) -> str:
    """The name that vllm-ascend gives to a group of compressed-tensors."""
    weights, inputs = lookup(group, "weights.num_bits"), lookup(group, "input_activations.num_bits") or 16
    floating = "FP8" if lookup(group, "weights.type") == "float" else ""
    return f"W{weights}A{inputs}{floating}{'_DYNAMIC' if lookup(group, 'input_activations.dynamic') else ''}"


def _quantization(config: Mapping[str, Any], folder: Path | None) -> str | None:
    if folder and (folder / _DESCRIPTION).exists():
        return "ascend"
    settings = config.get("quantization_config")
    return str(settings.get("quant_method", "ascend")) if isinstance(settings, dict) else None


def _parameters(config: Mapping[str, Any]) -> int:
    hidden, layers = _number(config, "hidden_size") or 0, _number(config, "num_hidden_layers") or 0
    dense = _number(config, "intermediate_size") or 0
    matrices = 3 if config.get("hidden_act") == "silu" else 2
    if experts := _number(config, *_EXPERT_KEYS):
        sparse = max(0, layers - (_number(config, "first_k_dense_replace") or 0))
        sparse //= _number(config, "decoder_sparse_step", "interleave_moe_layer_step") or 1
        width = sparse * experts * (_number(config, "moe_intermediate_size") or dense)
    else:
        width = layers * dense
    return hidden * (matrices * width + 2 * hidden * layers + (_number(config, "vocab_size") or 0))
