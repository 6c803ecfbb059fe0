import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.hubs import Hub, fetch_config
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
