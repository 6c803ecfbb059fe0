"""`--hosts` on the path that hardware takes, with a stand-in engine and a shell as the remote command."""

import json
import shlex
import shutil
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

import ascend_cli
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from testkit import roles
from testkit.cli import ASCEND, ascend
from testkit.nodes import HOSTS, local_hosts, node_processes, service_of, ssh_hosts, write_recipe
from testkit.server import await_ready, crash, serving, started, survivors, until
from testkit.stand_in_engine import install_engine

KEY = "hush-hush-hush"


def on_own_chips(folder, **second):
    """The nodes share this machine's chips, so each takes one."""
    flags = {"headless": True, "data-parallel-start-rank": 1}
    nodes = [{"env": {VISIBLE_DEVICES: "0"}}, {"flags": flags, "env": {VISIBLE_DEVICES: "1", **second}}]
    return write_recipe(folder, nodes=nodes)


@pytest.fixture
def words(config_model, tmp_path):
    return (config_model, "--recipe", on_own_chips(tmp_path))


def test_two_nodes_serve_behind_a_banner_and_end_with_a_killed_launcher(env, words, tmp_path):
    hosts = local_hosts(tmp_path, before="echo Welcome; printf 'no newline'; echo Warning >&2")
    with serving(*words, *hosts, env=env | {"VLLM_API_KEY": KEY, "HCCL_BUFFSIZE": "77"}) as server:
        seen = json.load(urllib.request.urlopen(f"{server.url}/started"))
        assert (server.ready["host"], seen["env"]["VLLM_API_KEY"]) == ("alpha", KEY)
        assert (seen["env"]["HCCL_BUFFSIZE"], seen["env"]["HCCL_IF_IP"]) == ("77", "127.0.0.1")
        assert "--headless" in (server.folder / "nodes/node1/engine.log").read_text()
        assert "node1 | Starting to load model" in (server.folder / "engine.log").read_text()
        for node in json.loads((server.folder / "nodes.json").read_text())["nodes"]:
            assert abs(node["clock_offset"]) <= node["clock_error"] + 1e-3
        processes = node_processes(tmp_path)
        assert not [p for p in (*processes, *server.tree()) if KEY in " ".join(p.cmdline())]
        written = [*server.folder.rglob("*"), *tmp_path.glob("*/ascend/node/**/*")]
        assert not [path for path in written if path.is_file() and KEY.encode() in path.read_bytes()]
        server.process.kill()
        assert survivors(processes) == []


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (("--via", "sh -c 'echo no route to $0 >&2; exit 255' {host}"), 3, "no route to beta"),
        (("--via", "env H={host}", "--remote-ascend", "/no/ascend"), 2, "beta has no ascend"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (("--via", "no-such-ssh {host}"), 2, "There is no program no-such-ssh here"),
                (("--via", "sh -c 'echo Password:; sleep 99' {host}"), 3, "did not answer within"),
                (("--via", "sh -c '\"$@\" </dev/null' {host}", "--remote-ascend", ASCEND), 3, "got no input"),
                (("--via", "sh -c 'echo \"No such command '\\''node'\\''\"; exit 2' {host}"), 2, "too old"),
            ]
        ),
    ],
)
def test_a_host_that_cannot_be_used_gets_a_clear_message(env, words, options, status, said):
    done = ascend("serve", *words, *HOSTS, *options, env=env)
    assert (done.status, said in done.stderr, "Traceback" in done.stderr) == (status, True, False), (
        done.stderr
    )


@pytest.mark.slow
def test_another_build_of_ascend_is_refused(env, words, tmp_path):
    root = Path(ascend_cli.__file__).parents[1]
    shutil.copytree(root / "ascend_cli", tmp_path / "other/ascend_cli")
    shutil.copytree(root / "recipes", tmp_path / "other/recipes")
    (tmp_path / "other/ascend_cli/newer.py").write_text("pass")
    other = shlex.join([sys.executable, "-m", "ascend_cli"])
    done = ascend(
        "serve", *words, *HOSTS, "--via", f"env -C {tmp_path}/other H={{host}}", "--remote-ascend", other
    )
    assert (done.status, f"alpha has ascend {ascend_cli.__version__} (source" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_failed_start_on_the_second_node_is_named_and_diagnosed(env, config_model, tmp_path):
    recipe, out = on_own_chips(tmp_path, STAND_IN_START="fail"), tmp_path / "run"
    done = ascend(
        "stress", config_model, "--recipe", recipe, *local_hosts(tmp_path), "--out", out, "--json", env=env
    )
    assert (done.status, done.json.get("verdict")) == (1, "crash")
    assert "of beta exited with status 1" in done.json["failure"]["summary"]
    assert "out of memory" in done.json["findings"][0]["evidence"]
    assert (out / "nodes/node0/evidence/processes.txt").exists()
    public = (out / "bug-report.md").read_text()
    assert ("alpha" in public, "beta" in public, "--data-parallel-size 2" in public) == (False, False, True)
    assert "was on other hosts" in ascend("ops", "--from", out, "--check", env=env).stderr
    assert "out of memory" in ascend("doctor", out, env=env).stdout
    assert survivors(node_processes(tmp_path)) == []
    again = ascend("serve", "--from", out, "--dry-run", "--json", env=env).json
    assert [node["host"] for node in again["nodes"]] == ["alpha", "beta"]


@pytest.mark.slow
def test_nodes_end_their_engines_when_the_launcher_falls_silent(env, words, tmp_path):
    with serving(*words, *local_hosts(tmp_path), env=env) as server:
        processes = node_processes(tmp_path)
        server.process.send_signal(signal.SIGSTOP)
        try:
            assert survivors(processes) == []
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert server.process.wait(60) == 1
        assert len(list(tmp_path.glob("*/ascend/node/*/1/engine.log"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("how", "why"), [(signal.SIGKILL, "streams closed"), (signal.SIGSTOP, "silent for")])
def test_a_lost_node_is_reported_and_the_others_evidence_is_kept(env, words, tmp_path, how, why):
    with serving(*words, *local_hosts(tmp_path), env=env) as server:
        processes = node_processes(tmp_path)
        service_of(tmp_path, "beta").send_signal(how)
        assert server.process.wait(60) == 1
        failure = json.loads((server.folder / "result.json").read_text())["failure"]
        assert (failure["cause"], "beta" in failure["summary"], why in failure["summary"]) == (
            "node_lost",
            True,
            True,
        )
        stored = json.loads((server.folder / "nodes.json").read_text())["nodes"]
        assert json.loads((server.folder / "result.json").read_text())["lost_nodes"] == ["beta"]
        assert [bool(node["lost"]) for node in stored] == [False, True]
        assert (server.folder / "nodes/node0/evidence/processes.txt").exists()
        assert "Starting to load" in (server.folder / "nodes/node1/engine.log").read_text()
        assert survivors(processes) == []


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--restart", "--heal"])
def test_a_service_waits_for_a_lost_node_and_changes_nothing(env, words, tmp_path, option):
    down = tmp_path / "down"
    hosts = local_hosts(tmp_path, before=f"test -e {down} && exit 255")
    with started(*words, *hosts, option, env=env) as start:
        server = await_ready(*start)
        down.touch()
        service_of(tmp_path, "beta").kill()
        until(lambda: "waiting for a node" in server.stderr)
        down.unlink()
        again = await_ready(*start)
        assert again.ready["fallbacks"] == server.ready["fallbacks"]
        assert "Healing, attempt" not in server.stderr
        crash(again)
        await_ready(*start)
    assert survivors(node_processes(tmp_path)) == []
    assert list(tmp_path.glob("alpha/ascend/node/*")) == []


@pytest.mark.slow
def test_an_engine_cannot_write_to_the_launchers_stream(env, words, tmp_path):
    with serving(*words, *local_hosts(tmp_path), env=env):
        service = service_of(tmp_path, "alpha")

        def files(process):
            return {path.readlink().name for path in Path(f"/proc/{process.pid}/fd").iterdir()}

        # The reaper above the service holds the remote command's own streams.
        streams = {Path(f"/proc/{service.ppid()}/fd/{number}").readlink().name for number in (0, 1)}
        assert streams <= files(service)
        assert [child for child in service.children(recursive=True) if streams & files(child)] == []


@pytest.mark.slow
def test_the_doctor_shows_what_differs_and_who_cannot_be_reached(env, tmp_path):
    before = "test $0 = gamma && exit 255; test $0 = beta && export HCCL_BUFFSIZE=9"
    hosts = ("--hosts", "alpha,beta,gamma", *local_hosts(tmp_path, before)[2:])
    found = ascend("doctor", *hosts, "--json", env=env).json
    assert [host["name"] for host in found["hosts"]] == ["alpha", "beta"]
    assert "Cannot reach ascend on gamma" in found["findings"][0]["title"]
    assert any("HCCL_BUFFSIZE" in finding["title"] for finding in found["findings"])


@pytest.mark.slow
@pytest.mark.parametrize("whom", ["launcher", "ssh"])
def test_behind_sshd_no_engine_outlives_a_killed_launcher_or_a_stalled_connection(
    env, words, tmp_path, openssh, whom
):
    with ssh_hosts(openssh, tmp_path, env) as hosts, serving(*words, *hosts, env=env) as server:
        processes = node_processes(tmp_path)
        assert len(processes) > 4
        assert not set(processes) & set(server.tree())
        if whom == "launcher":
            server.process.kill()
        else:
            # The launcher is stopped too, so that it does not close the connection for the nodes.
            for process in (psutil.Process(server.process.pid), *server.tree()):
                process.suspend()
        try:
            assert survivors(processes) == []
        finally:
            if whom == "ssh":
                for process in (*server.tree(), psutil.Process(server.process.pid)):
                    process.resume()


@pytest.mark.slow
def test_nodes_that_differ_are_refused_before_any_start(env, words, tmp_path):
    hosts = local_hosts(tmp_path, before="test $0 = beta && export HCCL_BUFFSIZE=9")
    done = ascend("stress", *words, *hosts, env=env)
    assert (done.status, "HCCL_BUFFSIZE" in done.stderr, "beta" in done.stderr) == (2, True, True)
    assert "--ignore-check nodes-differ-variable" in done.stderr


@pytest.mark.slow
def test_the_nodes_meeting_is_checked(env, config_model, tmp_path):
    nodes = [{"env": {VISIBLE_DEVICES: "0"}}, {"flags": {"headless": True}, "env": {VISIBLE_DEVICES: "1"}}]
    recipe = write_recipe(tmp_path, nodes=nodes)
    port = json.loads(recipe.read_text())["flags"]["data-parallel-rpc-port"]
    with socket.create_server(("127.0.0.1", port)):
        done = ascend("stress", config_model, "--recipe", recipe, *local_hosts(tmp_path), env=env)
    assert done.status == 2
    assert "alpha, beta: --data-parallel-start-rank 0" in done.stderr
    assert f"alpha: {port} (--data-parallel-rpc-port)" in done.stderr


@pytest.mark.slow
def test_roles_of_one_node_each_are_checked_against_each_other(env, config_model, tmp_path):
    recipe = roles.write_recipe(tmp_path, model=str(config_model))
    done = ascend("stress", "--recipe", recipe, *local_hosts(tmp_path), env=env)
    assert (done.status, "--ignore-check nodes-share-chip" in done.stderr) == (2, True), done.stderr
    assert "prefill on alpha, decode on beta" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_the_proxy_is_given_every_server_of_a_role(env, config_model, tmp_path):
    path = roles.write_recipe(tmp_path, model=str(config_model))
    recipe = json.loads(path.read_text())
    recipe["roles"]["decode"]["flags"]["data-parallel-size"] = 2
    recipe["roles"]["decode"]["nodes"] = [
        {"flags": {"data-parallel-rank": rank, "port": 8120 + rank}} for rank in (0, 1)
    ]
    recipe["proxy"]["command"] = "proxy {port} {decode.hosts} {decode.ports} --to={decode.urls} {decode.port}"
    path.write_text(json.dumps(recipe))
    hosts = (*local_hosts(tmp_path)[2:], "--hosts", "alpha,beta,gamma")
    done = ascend("serve", "--recipe", path, *hosts, "--dry-run", "--json", env=env)
    assert done.json["proxy"][2:] == [
        *("127.0.0.1", "127.0.0.1", "8120", "8121"),
        *("--to=http://127.0.0.1:8120,http://127.0.0.1:8121", "8120"),
    ], done.stderr


@pytest.mark.slow
def test_a_clock_that_runs_ahead_is_measured(env, config_model):
    ahead = "import time; now = time.time; time.time = lambda: now() + 90; import ascend_cli.__main__"
    hosts = ("--hosts", "alone", "--via", "env", "--remote-ascend", shlex.join([sys.executable, "-c", ahead]))
    with serving(config_model, *hosts, env=env) as server:
        [node] = json.loads((server.folder / "nodes.json").read_text())["nodes"]
    assert abs(node["clock_offset"] - 90) <= node["clock_error"] + 1e-3


def with_ray(ray, config_model, tmp_path):
    install_engine(tmp_path, "A2", packages=["ray"], files={"ray/scripts/scripts.py": ray})
    flags = {"tensor-parallel-size": 2, "distributed-executor-backend": "ray"}
    recipe = write_recipe(tmp_path, flags=flags, nodes=[{"env": {VISIBLE_DEVICES: n}} for n in "01"])
    # No Ray listens here, but one of the developer's may.
    return (config_model, "--recipe", recipe, "--ignore-check", "node-port-busy")


@pytest.mark.slow
def test_a_node_that_cannot_start_its_engine_says_why(env, config_model, tmp_path):
    words = with_ray("raise SystemExit('Ray is already running')", config_model, tmp_path)
    done = ascend("stress", *words, *local_hosts(tmp_path), env=env)
    assert done.status == 3
    assert "On alpha: Ray's head did not start: Ray is already running" in done.stderr


@pytest.mark.slow
def test_a_node_that_cannot_join_ray_is_named_with_its_log(env, config_model, tmp_path):
    ray = "import sys, time; assert '--head' in sys.argv, 'no GCS'; "
    ray += "print('Ray runtime started'); time.sleep(600)"
    done = ascend("stress", *with_ray(ray, config_model, tmp_path), *local_hosts(tmp_path), "--json", env=env)
    assert done.status != 0
    assert "of beta" in done.stdout + done.stderr
    assert "no GCS" in done.stdout + done.stderr
    assert survivors(node_processes(tmp_path)) == []


@pytest.mark.slow
def test_ray_is_joined_by_every_node_before_vllm_starts_and_ends_with_them(env, config_model, tmp_path):
    ray = "import sys, time; time.sleep(2 * ('--head' not in sys.argv)); "
    ray += "print('Ray runtime started', flush=True); time.sleep(600)"
    words = with_ray(ray, config_model, tmp_path)
    with serving(*words, *local_hosts(tmp_path), env=env) as server:
        log = (server.folder / "engine.log").read_text()
        assert log.index("node1 | Ray runtime started") < log.index("node0 | ")
        started_on = {
            host: [p.cmdline() for p in node_processes(tmp_path, host)] for host in ("alpha", "beta")
        }
    assert any({"--head", "--block"} <= set(argv) for argv in started_on["alpha"])
    assert any("--address=127.0.0.1:6379" in argv for argv in started_on["beta"])
    assert survivors(node_processes(tmp_path)) == []
