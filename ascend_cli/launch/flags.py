"""The flags of `vllm serve` as a mapping, so that ours, a recipe's and the user's can be merged and checked.

Names have no leading dashes. True is `--name`, False is `--no-name`, a list is several words, a dict is JSON.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.secrets import redact

FlagValue = bool | int | float | str | list[Any] | dict[str, Any]
Flags = Mapping[str, FlagValue]

_SHORT = {
    "ac": "attention-config",
    "asc": "api-server-count",
    "cc": "compilation-config",
    "dc": "diffusion-config",
    "dcp": "decode-context-parallel-size",
    "dp": "data-parallel-size",
    "dpa": "data-parallel-address",
    "dpb": "data-parallel-backend",
    "dpe": "data-parallel-external-lb",
    "dph": "data-parallel-hybrid-lb",
    "dpl": "data-parallel-size-local",
    "dpm": "data-parallel-multi-port-external-lb",
    "dpn": "data-parallel-rank",
    "dpp": "data-parallel-rpc-port",
    "dpr": "data-parallel-start-rank",
    "ep": "enable-expert-parallel",
    "n": "nnodes",
    "O": "optimization-level",
    "pcp": "prefill-context-parallel-size",
    "pp": "pipeline-parallel-size",
    "q": "quantization",
    "r": "node-rank",
    "sc": "speculative-config",
    "tp": "tensor-parallel-size",
}
# argparse accepts any unambiguous prefix. Each flag that planning reads maps to its shortest prefix here.
_ABBREVIABLE = {
    "tensor-parallel-size": "tensor",
    "pipeline-parallel-size": "pipeline",
    "gpu-memory-utilization": "gpu-mem",
    "kv-cache-memory-bytes": "kv-cache-m",
    "max-model-len": "max-model",
    "max-num-seqs": "max-num-seq",
    "enforce-eager": "enforce",
    "compilation-config": "compilation",
    "additional-config": "additional",
    "speculative-config": "speculative",
    "served-model-name": "served",
    "api-key": "api-k",
}
_JSON_ONLY = ("compilation-config", "additional-config", "speculative-config", "hf-overrides")
_REPEATABLE = ("middleware",)
_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=.*)?", re.DOTALL)
_COUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)([kKmMgG]?)")
_MULTIPLIERS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20, "g": 10**9, "G": 2**30}


def flag_name(typed: str) -> str:
    """The one spelling of a flag: `-tp`, `--tensor_parallel_size` and `tensor-parallel` are the same."""
    name = typed.lstrip("-").replace("_", "-")
    for full, shortest in _ABBREVIABLE.items():
        if name.startswith(shortest) and full.startswith(name):
            return full
    return _SHORT.get(name, name)


def is_flag(word: str) -> bool:
    return bool(_FLAG.fullmatch(word))


def completions(name: str, known: Collection[str]) -> list[str]:
    """The flags that argparse could take `name` for. It accepts the name if there is exactly one."""
    return [name] if name in known else sorted(flag for flag in known if flag.startswith(name))


def parse_flags(words: Sequence[str]) -> dict[str, FlagValue]:
    groups: list[tuple[str, list[str]]] = []
    for word in words:
        if re.fullmatch(r"-O[0-9]", word):
            groups.append(("-O", [word[2:]]))
        elif _FLAG.fullmatch(word):
            typed, equals, value = word.partition("=")
            groups.append((typed, [value] if equals else []))
        elif not word.strip() and word:
            raise UsageError(
                "One argument for vllm serve is only a space.",
                "Look for a space after a backslash at a line's end.",
            )
        elif word[:1].isspace() and word.lstrip().startswith("--"):
            raise UsageError(
                f"The flag {redact(word)!r} begins with a space.", "Look for a stray backslash before it."
            )
        elif re.match(r"-?[–—][a-z]", word):
            raise UsageError(
                f"{redact(word)} has a long dash, as word processors write it.", "Type two hyphens."
            )
        elif groups:
            groups[-1][1].append(word)
        else:
            raise UsageError(
                f"{redact(word)!r} after -- is not a flag of vllm serve.", "The model goes before the --."
            )
    flags: dict[str, FlagValue] = {}
    for typed, values in groups:
        name, parsed = _read(typed, values)
        earlier = flags.get(name)
        if name in _REPEATABLE:
            parsed = [*(earlier if isinstance(earlier, list) else []), *values]
        flags = merge_flags(flags, {name: parsed})
    return flags


def json_object(name: str, text: str) -> dict[str, Any]:
    value = _json_or_text(text)
    if not isinstance(value, dict):
        raise UsageError(
            f"--{name} needs a JSON object, not {redact(text)[:200]!r}.",
            f"""Use plain double quotes inside and single ones around, as in --{name} '{{"key": true}}'.""",
        )
    return value


def normalise_flags(written: Mapping[str, Any]) -> dict[str, FlagValue | None]:
    """Flags as they are written in YAML, in the form that `parse_flags` gives."""
    flags: dict[str, FlagValue | None] = {}
    for typed, value in written.items():
        if not re.fullmatch(r"-{0,2}[A-Za-z][\w.-]*", typed):
            raise UsageError(f"{typed!r} is not the name of a flag.", "Write each flag as `name: value`.")
        head, *keys = typed.split(".")
        name = flag_name(head)
        for key in reversed(keys):
            value = {key: value}
        if name.startswith("no-") and isinstance(value, bool):
            name, value = name.removeprefix("no-"), not value
        elif name in _JSON_ONLY and value is not None and not isinstance(value, dict):
            value = json_object(name, str(value))
        flags[name] = _merge_value(flags.get(name), value)
    return flags


def merge_flags(*layers: Mapping[str, FlagValue | None]) -> dict[str, FlagValue]:
    """Later layers win. JSON objects are merged key by key, and None drops a flag."""
    merged: dict[str, FlagValue] = {}
    for layer in layers:
        for name, value in layer.items():
            if value is None:
                merged.pop(name, None)
            else:
                merged[name] = _merge_value(merged.get(name), value)
    return merged


def without_flags(flags: Flags, paths: Iterable[str]) -> dict[str, FlagValue]:
    """Drops flags, and dotted keys inside them. An object that is left empty goes too."""

    def without(values: Mapping[str, Any], name: str, *inner: str) -> dict[str, Any]:
        below = values.get(name)
        if inner and not (isinstance(below, dict) and below):
            return dict(values)
        rest = without(values[name], *inner) if inner else {}
        return {key: rest if key == name else value for key, value in values.items() if key != name or rest}

    for name, *keys in (path.split(".") for path in paths):
        flags = without(flags, flag_name(name), *keys)
    return dict(flags)


def format_flags(flags: Flags) -> list[str]:
    words = []
    for name, value in flags.items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, list) and name in _REPEATABLE:
            words += [word for item in value for word in (f"--{name}", _word(item))]
        elif isinstance(value, list):
            words += [f"--{name}", *map(_word, value)] if value else []
        elif _FLAG.fullmatch(_word(value)):
            words.append(f"--{name}={value}")
        else:
            words += [f"--{name}", _word(value)]
    return words


def lookup(flags: Flags, path: str) -> Any:
    """The value at a dotted path such as `additional-config.weight_nz_mode`, or None."""
    value: Any = flags
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def count(flags: Flags, path: str, default: int = 1) -> int:
    """A whole number, which may end in k (1000) or K (1024), as vLLM's do."""
    value = lookup(flags, path)
    if value is None:
        return default
    match = _COUNT.fullmatch(str(value))
    number = float(match[1]) * _MULTIPLIERS[match[2]] if match else 0
    if number < 1 or (match and not match[2] and number % 1):
        raise UsageError(
            f"--{path} needs a whole number above zero, not {value!r}.", "Correct it, or leave it out."
        )
    return int(number)


def speculation_method(flags: Flags) -> str | None:
    """The method of speculation, or None without any.

    A draft model's kind is in its own config, so an unnamed method is taken for MTP.
    """
    if "speculative-config" not in flags:
        return None
    by_model = "ngram" if lookup(flags, "speculative-config.model") in ("ngram", "[ngram]") else "mtp"
    return str(lookup(flags, "speculative-config.method") or by_model)


@dataclass(frozen=True)
class Parallelism:
    tensor: int
    pipeline: int
    data: int
    # The number of workers on this node, which is the number of chips that it needs.
    local_ranks: int
    # The number of workers that report to this node's `ascend`. With Ray, those of all nodes may.
    reporting_ranks: int
    ray: bool


def read_parallelism(flags: Flags, nodes: int) -> Parallelism:
    """Reads the parallel sizes from the flags. `nodes` is the number of nodes in the recipe."""
    tensor, pipeline, data = (
        count(flags, f"{kind}-parallel-size") for kind in ("tensor", "pipeline", "data")
    )
    replica = tensor * pipeline * count(flags, "prefill-context-parallel-size")
    if "ray" in (flags.get("distributed-executor-backend"), flags.get("data-parallel-backend")):
        # Without a recipe, the cluster's shape is not known, and one chip may be all that this node gives.
        return Parallelism(
            tensor, pipeline, data, max(1, replica * data // nodes) if nodes else 1, replica * data, True
        )
    if str(flags.get("data-parallel-size-local")) == "0":
        local = 0
    elif (spread := count(flags, "nnodes")) > 1:
        local = max(1, replica * data // spread)
    else:
        local = replica * count(
            flags, "data-parallel-size-local", 1 if "data-parallel-rank" in flags else data
        )
    return Parallelism(tensor, pipeline, data, local, local, False)


def _read(typed: str, values: list[str]) -> tuple[str, FlagValue]:
    head, *keys = typed.removesuffix("+").split(".")
    name = flag_name(head)
    if keys:
        if len(values) != 1:
            raise UsageError(f"{typed} needs one value.", f"Write it as {typed}=VALUE.")
        nested: Any = values[0].split(",") if typed.endswith("+") else _json_or_text(values[0])
        for key in reversed(keys):
            nested = {key: nested}
        return name, nested
    if name in _JSON_ONLY:
        return name, json_object(name, " ".join(values))
    if not values:
        return name.removeprefix("no-"), not name.startswith("no-")
    if len(values) > 1:
        return name, values
    value = _json_or_text(values[0])
    return name, value if isinstance(value, dict) else values[0]


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _merge_value(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return {**below, **{key: _merge_value(below.get(key), value) for key, value in above.items()}}
    return above


def _word(value: object) -> str:
    return (
        json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if isinstance(value, dict)
        else str(value)
    )
