"""The real lm-eval against a fake server, for the protocols that the engine's test leaves out."""

import pytest

from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.accuracy.tasks import LmEval, Task
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.client.http import Server
from ascend_cli.hardware.host import Host
from testkit.fake_server import fake_server
from testkit.local_task import lm_eval_python, write_task

pytestmark = pytest.mark.slow

ROWS = [(f"question {number}", "answer") for number in range(4)]
KEY = "a-key-for-this-test"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))

    def run(task, limit=None):
        with fake_server(api_key=KEY) as server:
            harness = LmEval.find([task], str(lm_eval_python()), None, Host.current())
            endpoint = Endpoint.attach(Server(server.url, KEY))
            return harness.run(task, endpoint, None, limit, tmp_path / "out", lambda _: None), server.bodies

    return run


def test_the_protocol_of_the_bundled_recipes_reaches_the_server(run, tmp_path):
    file = write_task(tmp_path, ROWS)
    scores, bodies = run(Task("echoes", file, 2, True, True, thinking=False), limit=3)
    assert (scores.samples, scores.whole, len(bodies)) == (3, False, 3)
    assert [turn["role"] for turn in bodies[0]["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert bodies[0]["chat_template_kwargs"] == {"enable_thinking": False}
    assert not any(KEY in path.read_text() for path in (tmp_path / "out").rglob("*.*") if path.is_file())


def test_missing_data_is_named(run, tmp_path):
    file = write_task(tmp_path, ROWS)
    (tmp_path / "echoes.jsonl").unlink()
    with pytest.raises(CannotTell, match=r"echoes\.jsonl"):
        run(Task("echoes", file))


def test_an_unknown_task_is_refused_before_the_run():
    with pytest.raises(UsageError) as refusal:
        LmEval.find([Task("gsm8k"), Task("gsm8kk")], str(lm_eval_python()), None, Host.current())
    assert "Did you mean gsm8k?" in refusal.value.fix
