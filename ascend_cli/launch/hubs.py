"""Finding a model in the caches of Hugging Face and ModelScope, and fetching its config from them.

Everything here follows the launch's environment variables, not this process's. `huggingface_hub` reads its
endpoint, token, proxy and offline mode only from its own process, so the fetch runs it in a child. The cache
lookup is on the path of every dry run, and importing the library would take 0.4 s, so the cache's layout is
spelled out here, and a test holds it to the library's answer.
"""

import functools
import json
import os
import re
import sys
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

from ascend_cli.launch.options import is_on

USE_MODELSCOPE = "VLLM_USE_MODELSCOPE"

_TIMEOUT = 5.0
_CHILD_TIMEOUT = 20.0
_MOST_BYTES = 4 * 2**20
_NO_JSON = "the hub did not answer with JSON"
# `hf_hub_download` would leave a snapshot without weights in the cache, which looks like a broken download.
_FETCH_FROM_HUGGING_FACE = f"""
import sys
from huggingface_hub import get_token, hf_hub_url
from huggingface_hub.utils import get_session
from http.client import responses

try:
    url = hf_hub_url(sys.argv[1], "config.json", revision=sys.argv[2])
    headers = {{"Authorization": "Bearer " + token}} if (token := get_token()) else {{}}
    response = get_session().get(url, headers=headers, timeout={_TIMEOUT})
except Exception as error:
    say({{"error": str(error) or type(error).__name__}})
else:
    status = response.status_code
    say({{"text": response.text}} if status == 200 else {{"error": responses.get(status, str(status))}})
"""


class Hub(str, Enum):
    HUGGING_FACE = "huggingface"
    MODELSCOPE = "modelscope"


def cached_folder(
    hub: Hub, repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None = None
) -> Path | None:
    """Return the folder of a model that was downloaded before, wholly or in part."""
    find = _in_modelscope if hub is Hub.MODELSCOPE else _in_hugging_face
    return next((path for path in find(repository, revision, env, download_dir) if os.path.isdir(path)), None)  # noqa: PTH112


def fetch_config(hub: Hub, repository: str, revision: str | None, env: Mapping[str, str]) -> Any:
    """Return the repository's `config.json`, or raise OSError with the reason why it cannot be had."""
    if is_on(env.get("HF_HUB_OFFLINE")) or is_on(env.get("TRANSFORMERS_OFFLINE")):
        raise OSError("the hub is switched off")
    if hub is Hub.HUGGING_FACE:
        return _from_hugging_face(repository, revision or "main", frozenset(env.items()))
    site = env.get("MODELSCOPE_ENDPOINT") or env.get("MODELSCOPE_DOMAIN") or "www.modelscope.cn"
    if "://" not in site:
        site = f"https://{site}"
    query = f"Revision={quote(revision or 'master')}&FilePath=config.json"
    return _from_modelscope(f"{site.rstrip('/')}/api/v1/models/{repository}/repo?{query}")


def _expanded(path: str, env: Mapping[str, str]) -> Path:
    """Expand `~` and `$NAME` as the engine's process would."""
    if "HOME" in env:
        path = re.sub(r"^~(?=/|$)", "${HOME}", path)
    return Path(Template(path).safe_substitute(env)).expanduser()


def _in_hugging_face(
    repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None
) -> list[Path]:
    home = env.get("HF_HOME") or f"{env.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    candidates = []
    for root in filter(None, (cache, download_dir)):
        folder = _expanded(root, env) / f"models--{repository.replace('/', '--')}"
        try:
            commit = (folder / "refs" / (revision or "main")).read_text().strip()
        except OSError:
            commit = revision or "main"
        candidates.append(folder / "snapshots" / commit)
    return candidates


def _in_modelscope(
    repository: str, revision: str | None, env: Mapping[str, str], download_dir: str | None
) -> list[Path]:
    """List modelscope-hub's layout first, then those of older clients, which write a dot as `___`."""
    candidates = []
    for root in filter(None, (env.get("MODELSCOPE_CACHE") or "~/.cache/modelscope", download_dir)):
        base = _expanded(root, env)
        candidates.append(
            base / "models" / repository.replace("/", "--") / "snapshots" / (revision or "master")
        )
        for inner in ("models", "hub/models", "hub", ""):
            candidates += [base / inner / repository, base / inner / repository.replace(".", "___")]
    return candidates


@functools.cache
def _from_hugging_face(repository: str, revision: str, env: frozenset[tuple[str, str]]) -> Any:
    from ascend_cli.base.process import SAY, run

    # The launch's PYTHON* environment variables are for the engine's interpreter, and the child runs ours.
    child_env = {name: value for name, value in env if not name.startswith("PYTHON")}
    child_env["PYTHONPATH"] = os.pathsep.join(sys.path)
    argv = (sys.executable, "-c", SAY + _FETCH_FROM_HUGGING_FACE, repository, revision)
    done = run(argv, _CHILD_TIMEOUT, child_env, cwd=Path("/"))
    answer = done.results[0] if done.results else {"error": f"huggingface_hub {done.failure}"}
    if "error" in answer:
        raise OSError(answer["error"])
    try:
        return json.loads(answer["text"])
    except (ValueError, RecursionError) as error:
        raise OSError(_NO_JSON) from error


@functools.cache
def _from_modelscope(url: str) -> Any:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            return json.loads(response.read(_MOST_BYTES))
    except (ValueError, RecursionError, http.client.HTTPException) as error:
        raise OSError(_NO_JSON) from error
