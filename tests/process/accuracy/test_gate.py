"""The checks as bisect uses them."""

import pytest

from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.run import accuracy_gate
from ascend_cli.bisect.outputs import compare_samples, take_sample
from ascend_cli.client.http import Server
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.monitor import Monitor
from testkit.toy_server import toy_server


def test_a_resumed_gate_reuses_its_eager_answers_and_tells_wrong_from_dead(examine, config_model, tmp_path):
    with toy_server(name=config_model.name) as toy:
        examine(toy, save=tmp_path / "eager-baseline.json", checks=["decode"])
    gate = accuracy_gate("eager", LaunchOptions(str(config_model), virtual="310p3"), tmp_path, ["reference"])

    def judge(**behaviour):
        with toy_server(**behaviour) as toy:
            return gate.judge(Monitor(Attached(Server(toy.url))), gate.job.launch).failed_groups

    assert (judge(), judge(wrong="always"), judge(nan="error")) == ([], ["reference"], ["answers"])
    with pytest.raises(ServerFailed):
        judge(dies_after=1)


def test_samples_for_a_search():
    def sample(**behaviour):
        with toy_server(**behaviour) as toy:
            return take_sample(Endpoint.attach(Server(toy.url)))

    right = sample()
    assert compare_samples(sample(jitter=0.005), right).passed
    assert not compare_samples(sample(wrong="decode"), right).passed
    assert compare_samples(sample(nan="error"), right).failed[0].name == "answers.finite"
    with pytest.raises(ServerFailed):
        sample(dies_after=0)
