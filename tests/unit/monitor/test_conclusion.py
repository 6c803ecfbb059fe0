"""What the monitor adds to an outcome."""

from ascend_cli.client.http import Server
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.outcome import Outcome


def test_the_facts_of_an_attached_server_name_the_model_that_it_listed():
    outcome = Monitor(Attached(Server("http://127.0.0.1:1"))).conclude(Outcome(model="listed"))
    assert (outcome.model, outcome.evidence.facts["Model"]) == ("listed", "listed")
