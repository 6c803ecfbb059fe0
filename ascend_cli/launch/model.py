"""Finding the model that the user typed for MODEL, and reading what its files say."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.base.names import nearest
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import read_verbatim, repair_json
from ascend_cli.hardware.host import Host
from ascend_cli.launch import hubs
from ascend_cli.launch.flags import Flags, lookup, merge_flags
from ascend_cli.launch.hubs import Hub
from ascend_cli.launch.options import is_on
from ascend_cli.launch.target import Target

_MOST_BYTES = 64 * 2**20
_LENGTH_KEYS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
_EXPERT_KEYS = ("num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts")
_TEXT_KEYS = ("text_config", "llm_config", "language_config", "thinker_config")

_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)((?:/\w[\w.-]*)*)", re.ASCII)
_HUB_PAGE = re.compile(r"https?://(?:www\.)?(?:huggingface\.co|modelscope\.\w+/models)/([\w.-]+/[\w.-]+)")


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
    # Assume four bits a weight, the least that any scheme here takes, unless the scheme is known to use
    # eight.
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


def stored_bytes(folder: Path) -> int | None:
    """The size of the weight files of one format.

    Some repositories hold their weights twice, in two formats.
    """
    for pattern in ("model*.safetensors", "quant_model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if total := sum(path.stat().st_size for path in folder.glob(pattern) if path.exists()):
            return total
    return None


@dataclass(frozen=True)
class ModelSource:
    # The name as typed. Clients use it too, unless --served-model-name is given.
    name: str
    # What `vllm serve` is given: the name, or a cached folder that vLLM would not find by that name.
    argument: str
    folder: Path | None = None
    facts: ModelFacts = ModelFacts()
    problems: tuple[Finding, ...] = ()


def find_model(name: str, flags: Flags, env: Mapping[str, str], target: Target, machine: Host) -> ModelSource:
    """A dry run never uses the network, and may be for a machine that has other files than this one."""
    path = machine.user_path(name)
    if os.path.isdir(path):  # noqa: PTH112
        return _from_folder(name, str(path) if name.startswith("~") else name, path, flags, must_hold=True)
    if os.path.isfile(path) and path.suffix != ".gguf":  # noqa: PTH113
        raise UsageError(
            f"{name} is a file, and MODEL is a folder or a hub id.", f"Give its folder: {path.parent}"
        )
    if page := _HUB_PAGE.match(name):
        raise UsageError(
            f"{name} is a web page, and MODEL is a folder or a hub id.", f"Give its id: {page[1]}"
        )
    if path.suffix == ".gguf" or "://" in name or re.fullmatch(r"[\w.-]+/[\w.-]+:\w+", name):
        return _unread(name, "only vLLM reads this kind of source")
    if not (match := _HUB_ID.fullmatch(name)):
        neighbours = path.parent.glob("*") if os.access(path.parent, os.R_OK) else ()
        near = nearest(path.name, (other.name for other in neighbours))
        fix = (
            f"Did you mean {path.with_name(near)}?"
            if near
            else "Give a folder with config.json, or a hub id."
        )
        return _absent(name, target, f"There is no model folder {name}.", fix)
    return _from_hub(name, match[1], match[2].lstrip("/"), flags, env, target)


def _number(config: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these keys' values that is a count. A converted config may write 2048.0 or "2048"."""
    written = (re.fullmatch(r"([1-9][0-9]{0,11})(?:\.0)?", str(config.get(key))) for key in keys)
    return next((int(match[1]) for match in written if match), None)


def _max_length(config: Mapping[str, Any]) -> int | None:
    """The longest context that vLLM accepts for the model."""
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


def _from_hub(
    name: str, repository: str, inner: str, flags: Flags, env: Mapping[str, str], target: Target
) -> ModelSource:
    hub = Hub.MODELSCOPE if is_on(env.get(hubs.USE_MODELSCOPE)) else Hub.HUGGING_FACE
    revision, download_dir = (
        str(flags[key]) if key in flags else None for key in ("revision", "download-dir")
    )
    for cache in dict.fromkeys((hub, *Hub)):
        folder = hubs.cached_folder(cache, repository, revision, env, download_dir)
        if not (folder and (folder / inner / "config.json").exists()):
            continue
        if cache is hub and not inner and (hub is Hub.HUGGING_FACE or target.has("modelscope")):
            return _from_folder(name, name, folder, flags)
        # Given a folder, vLLM does not finish a download, so the weights must be there.
        if stored_bytes(folder / inner):
            return _from_folder(name, str(folder / inner), folder / inner, flags)
    if inner:
        download = "modelscope download" if hub is Hub.MODELSCOPE else "hf download"
        return _absent(
            name,
            target,
            f"{name} is neither a folder here nor a hub id: vLLM cannot download one folder of a repository.",
            f"Download it first: {download} {repository} --include '{inner}/*'",
        )
    if hub is Hub.MODELSCOPE and not target.has("modelscope"):
        return _absent(
            name,
            target,
            f"{name} is to come from ModelScope, but the engine's environment has no `modelscope` package.",
            f"Install it there, or run `modelscope download {name}` anywhere on this host first.",
        )
    if target.dry_run:
        return _unread(name, "it is not downloaded, and --dry-run stays offline")
    try:
        config = hubs.fetch_config(hub, repository, revision, env)
    except OSError as failure:
        return _unread(name, redact(str(getattr(failure, "reason", failure))))
    return ModelSource(name, name, None, _facts(config if isinstance(config, dict) else {}, None, flags))


def _from_folder(
    name: str, argument: str, folder: Path, flags: Flags, must_hold: bool = False
) -> ModelSource:
    if (folder / "config.json").exists():
        return ModelSource(name, argument, folder, _facts(read_config(folder / "config.json"), folder, flags))
    if must_hold and not ((folder / "params.json").exists() or "hf-config-path" in flags):
        below = next(
            (p.parent for glob in ("*", "*/*") for p in sorted(folder.glob(f"{glob}/config.json"))), None
        )
        fix = f"Did you mean {below}?" if below else "Give the folder that holds config.json and the weights."
        raise UsageError(f"There is no config.json in {folder}.", fix)
    return _unread(name, "it has no config.json")


def _facts(config: Mapping[str, Any], folder: Path | None, flags: Flags) -> ModelFacts:
    return read_facts(
        merge_flags(config, lookup(flags, "hf-overrides") or {}), folder, "quantization" in flags
    )


def _unread(name: str, reason: str) -> ModelSource:
    problem = warning(
        "model-unread",
        f"The config of {name} was not read ({reason}), so heads, context and memory are unchecked.",
        "Give MODEL as a folder that holds its config.json to have them checked.",
    )
    return ModelSource(name, name, problems=(problem,))


def _absent(name: str, target: Target, message: str, fix: str) -> ModelSource:
    return ModelSource(
        name, name, problems=((warning if target.dry_run else error)("model-absent", message, fix),)
    )
