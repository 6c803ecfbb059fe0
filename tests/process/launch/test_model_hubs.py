import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.hubs import Hub, cached_folder, fetch_config
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch


@pytest.fixture
def hub(monkeypatch):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(404 if "absent" in self.path else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"num_attention_heads": 9}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name in ("HF_ENDPOINT", "MODELSCOPE_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield asked
        server.shutdown()


def test_the_config_is_fetched_and_checked_before_any_weight(hub):
    options = LaunchOptions(
        "org/remote", virtual="310p3", env={"HF_TOKEN": "hush-hush"}, engine_args=("-tp", "2")
    )
    with pytest.raises(UsageError, match="9 attention heads"):
        plan_launch(options)
    assert hub == [("/org/remote/resolve/main/config.json", "Bearer hush-hush")]


def test_modelscope_is_asked_without_the_hugging_face_token(hub):

    assert fetch_config(Hub.MODELSCOPE, "org/m", None, {**os.environ, "HF_TOKEN": "x"}) == {
        "num_attention_heads": 9
    }
    assert hub == [("/api/v1/models/org/m/repo?Revision=master&FilePath=config.json", None)]


def test_a_hub_that_fails_leaves_the_last_word_to_the_engine(hub):
    [warning] = plan_launch(LaunchOptions("org/absent", virtual="310p3")).warnings
    assert "Not Found" in warning.title


def test_a_dry_run_and_offline_mode_ask_nothing(hub):
    assert plan_launch(LaunchOptions("org/a", virtual="310p3"), dry_run=True).warnings[0].id == "model-unread"
    assert plan_launch(LaunchOptions("org/b", virtual="310p3", env={"HF_HUB_OFFLINE": "1"})).warnings
    assert hub == []


def test_the_token_and_offline_mode_are_the_launchs_and_not_the_processs(hub, tmp_path, monkeypatch):
    env = {name: value for name, value in os.environ.items() if "TOKEN" not in name}
    (tmp_path / "token").write_text("stored\n")
    monkeypatch.setenv("HF_TOKEN", "of-the-process")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    fetch_config(Hub.HUGGING_FACE, "org/m", "refs/pr/1", {**env, "HF_HOME": str(tmp_path)})
    assert hub == [("/org/m/resolve/refs%2Fpr%2F1/config.json", "Bearer stored")]


@pytest.mark.parametrize(
    ("variables", "cache", "revision"),
    [
        ({}, ".cache/huggingface/hub", "main"),
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub", "v1"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/h"}, "h/hub", "c" * 40),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old"}, "old", "main"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/new"}, "new", "main"),
    ],
)
def test_the_cache_lookup_gives_the_librarys_answer(tmp_path, variables, cache, revision):
    repository = tmp_path / cache / "models--org--m.1"
    (repository / "snapshots" / ("c" * 40)).mkdir(parents=True)
    (repository / "snapshots" / ("c" * 40) / "config.json").touch()
    (repository / "refs").mkdir()
    for name in ("main", "v1"):
        (repository / "refs" / name).write_text("c" * 40)
    env = {"HOME": str(tmp_path), **variables}
    script = (
        "from huggingface_hub import try_to_load_from_cache as find\n"
        f"print(find('org/m.1', 'config.json', revision={revision!r}))"
    )
    theirs = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip()
    assert str(cached_folder(Hub.HUGGING_FACE, "org/m.1", revision, env) / "config.json") == theirs
