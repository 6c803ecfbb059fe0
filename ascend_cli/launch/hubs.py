"""Where Hugging Face and ModelScope keep a model, on disk and online. Their libraries are slow to import."""

import functools
import json
import os
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ascend_cli.launch.options import is_on

USE_MODELSCOPE = "VLLM_USE_MODELSCOPE"

_TIMEOUT = 5.0
_MOST_BYTES = 4 * 2**20


class Hub(str, Enum):
    HUGGING_FACE = "huggingface"
    MODELSCOPE = "modelscope"


def cached_folder(
    hub: Hub, repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None = None
) -> Path | None:
    """The folder of a model that was downloaded before, wholly or in part."""
    find = _in_modelscope if hub is Hub.MODELSCOPE else _in_hugging_face
    return next((path for path in find(repository, revision, env, download_dir) if os.path.isdir(path)), None)  # noqa: PTH112


def _hugging_face_home(env: Mapping[str, str]) -> Path:
    return Path(
        env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    ).expanduser()


def _in_hugging_face(
    repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None
) -> list[Path]:
    cache = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or _hugging_face_home(env) / "hub"
    candidates = []
    for root in filter(None, (cache, download_dir)):
        folder = Path(root, f"models--{repository.replace('/', '--')}").expanduser()
        try:
            commit = (folder / "refs" / (revision or "main")).read_text().strip()
        except OSError:
            commit = revision or "main"
        candidates.append(folder / "snapshots" / commit)
    return candidates


def _in_modelscope(
    repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None
) -> list[Path]:
    """The layout of modelscope-hub first, then those of older clients, which write a dot as `___`."""
    candidates = []
    for root in filter(None, (env.get("MODELSCOPE_CACHE") or "~/.cache/modelscope", download_dir)):
        base = Path(root).expanduser()
        candidates.append(
            base / "models" / repository.replace("/", "--") / "snapshots" / (revision or "master")
        )
        for inner in ("models", "hub/models", "hub", ""):
            candidates += [base / inner / repository, base / inner / repository.replace(".", "___")]
    return candidates


def fetch_config(hub: Hub, repository: str, revision: str | None, env: Mapping[str, str]) -> Any:
    """The repository's `config.json`. Raises OSError with the reason where it cannot be had."""
    if is_on(env.get("HF_HUB_OFFLINE")) or is_on(env.get("TRANSFORMERS_OFFLINE")):
        raise OSError("the hub is switched off")
    if hub is Hub.MODELSCOPE:
        site = env.get("MODELSCOPE_ENDPOINT") or env.get("MODELSCOPE_DOMAIN") or "www.modelscope.cn"
        query = f"Revision={quote(revision or 'master')}&FilePath=config.json"
        url = (
            f"{'' if '://' in site else 'https://'}{site.rstrip('/')}/api/v1/models/{repository}/repo?{query}"
        )
        return _fetch(url, None)
    site = env.get("HF_ENDPOINT") or "https://huggingface.co"
    url = f"{site.rstrip('/')}/{repository}/resolve/{quote(revision or 'main', safe='')}/config.json"
    return _fetch(url, env.get("HF_TOKEN") or _stored_token(env))


def _stored_token(env: Mapping[str, str]) -> str | None:
    try:
        return (_hugging_face_home(env) / "token").read_text().strip()
    except OSError:
        return None


@functools.cache
def _fetch(url: str, token: str | None) -> Any:
    import http.client
    import urllib.request

    try:
        request = urllib.request.Request(url)
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
            return json.loads(response.read(_MOST_BYTES))
    except (ValueError, http.client.HTTPException) as error:
        raise OSError("the hub did not answer with JSON") from error
