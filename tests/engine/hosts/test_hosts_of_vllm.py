"""Two virtual nodes of the official engine, of which the second hangs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ascend_cli.launch.network import free_port
from ascend_cli.launch.virtual_engine import build, virtual_engine
from testkit.bisect_runs import bisect
from testkit.cli import ascend
from testkit.nodes import networked_hosts, node_processes, ssh_hosts, write_recipe
from testkit.outage import send
from testkit.server import await_ready, started, survivors
from testkit.wheels import RAY, wheel_site

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SWIGLU = "npu::npu_swiglu"
HANG = ("--fault", f"hang={SWIGLU},rank=1,after=60", "--stall-timeout", "8")
# One replica over both nodes, so that the first waits for the second in a collective.
ONE_REPLICA = {
    "flags": {"tensor-parallel-size": 2, "nnodes": 2},
    "nodes": [{}, {"flags": {"headless": True, "node-rank": 1}}],
}
ON_RAY = {"flags": {"tensor-parallel-size": 2, "distributed-executor-backend": "ray"}, "nodes": [{}, {}]}


@pytest.fixture
def launch(openssh, tiny_model, tmp_path):
    """The nodes are behind a real sshd, and share loopback."""

    def words(**recipe):
        return (tiny_model, "--virtual", "310p3", "--recipe", write_recipe(tmp_path, **recipe), *hosts, *HANG)

    with ssh_hosts(openssh, tmp_path) as hosts:
        yield words
    assert survivors(node_processes(tmp_path)) == []


@pytest.fixture
def networked(tiny_model, tmp_path):
    """Each node has a network namespace, with an address of its own, and Ray."""

    def words(**recipe):
        written = write_recipe(tmp_path, **recipe)
        return (
            tiny_model,
            "--virtual",
            "910b3",
            "--python",
            engine.python,
            "--recipe",
            written,
            *hosts,
            *HANG,
        )

    build(engine := virtual_engine())
    with networked_hosts(tmp_path, {"RAY_TMPDIR": "/dev/shm", "PYTHONPATH": wheel_site(*RAY)}) as hosts:
        yield words
    assert survivors(node_processes(tmp_path)) == []


def test_stress_names_the_node_and_the_rank(launch, tmp_path):
    recipe = ONE_REPLICA | {"flags": ONE_REPLICA["flags"] | {"master-port": free_port()}}
    found = ascend("stress", *launch(**recipe), "--out", tmp_path / "run", "--json", timeout=800).json
    assert (found["verdict"], found["suspects"][0]) == ("hang", SWIGLU), json.dumps(found)[:3000]
    assert [(rank["rank"], rank["node"]) for rank in found["ranks"][:2]] == [(1, "beta"), (0, "alpha")]
    assert found["stuck_collective"]["blamed"][0]["node"] == "beta"
    assert "rank 1" in (tmp_path / "run/nodes/node1/evidence/stacks.txt").read_text()


def test_bisect_cures_it_within_four_starts(launch, tmp_path):
    result = bisect(*launch(), "--requests", 16, "--out", tmp_path / "run")
    assert (result["cure"], result["trials"] <= 4) == ([SWIGLU], True)


def test_the_nodes_find_each_other_by_their_own_addresses(networked, tmp_path):
    found = ascend("stress", *networked(**ONE_REPLICA), "--out", tmp_path / "run", "--json", timeout=800).json
    assert (found["verdict"], found["suspects"][0]) == ("hang", SWIGLU), json.dumps(found)[:3000]
    assert found["stuck_collective"]["blamed"][0]["node"] == "beta"


def test_bisect_cures_it_on_a_ray_that_it_starts(networked, tmp_path):
    result = bisect(*networked(**ON_RAY), "--requests", 16, "--quick", "--out", tmp_path / "run")
    assert (result["cure"], result["trials"] <= 4) == ([SWIGLU], True)


def test_serve_heals_it(launch):
    def all_answer(server):
        def ask(_):
            return send(server.client(timeout=120), server.model, "hello", {"max_tokens": 40})

        with ThreadPoolExecutor(8) as pool:
            return all(pool.map(ask, range(8)))

    with started(*launch(), "--heal") as start:
        server = await_ready(*start)
        assert not all(all_answer(server) for _ in range(20))
        healed = await_ready(*start)
        assert (healed.url, healed.ready["fallbacks_in_effect"].get(SWIGLU)) == (server.url, "torch")
        assert all_answer(healed)
