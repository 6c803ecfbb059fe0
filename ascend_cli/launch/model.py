"""Finding the model that the user typed for MODEL."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.base.names import nearest
from ascend_cli.base.secrets import redact
from ascend_cli.hardware.host import Host
from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch import hubs
from ascend_cli.launch.flags import Flags
from ascend_cli.launch.hubs import Hub
from ascend_cli.launch.model_facts import ModelFacts, read_config, read_facts, stored_bytes
from ascend_cli.launch.options import is_on
from ascend_cli.launch.target import Target

_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)((?:/\w[\w.-]*)*)", re.ASCII)
_HUB_PAGE = re.compile(r"https?://(?:www\.)?(?:huggingface\.co|modelscope\.\w+/models)/([\w.-]+/[\w.-]+)")


@dataclass(frozen=True)
class ModelSource:
    # The name as typed. Clients use it too, unless --served-model-name is given.
    name: str
    # What `vllm serve` is given: the name, or a cached folder that vLLM would not find by that name.
    argument: str
    folder: Path | None = None
    facts: ModelFacts = field(default_factory=ModelFacts)
    problems: tuple[Finding, ...] = ()


def find_model(name: str, flags: Flags, env: Mapping[str, str], target: Target, machine: Host) -> ModelSource:
    """A dry run never uses the network, and may be for a machine that has other files than this one."""
    path = machine.user_path(name)
    if os.path.isdir(path):  # noqa: PTH112
        return _from_folder(
            name, str(path) if name.startswith("~") else name, path, flags, target, must_hold=True
        )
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
            return _from_folder(name, name, folder, flags, target)
        # Given a folder, vLLM does not finish a download, so the weights must be there.
        if stored_bytes(folder / inner):
            return _from_folder(name, str(folder / inner), folder / inner, flags, target)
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
    return ModelSource(
        name, name, None, _facts(config if isinstance(config, dict) else {}, None, flags, target)
    )


def _from_folder(
    name: str, argument: str, folder: Path, flags: Flags, target: Target, must_hold: bool = False
) -> ModelSource:
    if (folder / "config.json").exists():
        return ModelSource(
            name, argument, folder, _facts(read_config(folder / "config.json"), folder, flags, target)
        )
    if must_hold and not ((folder / "params.json").exists() or "hf-config-path" in flags):
        below = next(
            (p.parent for glob in ("*", "*/*") for p in sorted(folder.glob(f"{glob}/config.json"))), None
        )
        fix = f"Did you mean {below}?" if below else "Give the folder that holds config.json and the weights."
        problem = error("no-model-config", f"There is no config.json in {folder}.", fix)
        return ModelSource(name, name, problems=(problem,))
    return _unread(name, "it has no config.json")


def _facts(config: Mapping[str, Any], folder: Path | None, flags: Flags, target: Target) -> ModelFacts:
    return read_facts(config, folder, flags, scales_yarn=not target.release.has(Feature.UNSCALED_YARN))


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
