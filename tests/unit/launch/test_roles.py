"""Planning prefill and decode as roles of one launch."""

import json
import random
import shlex
from dataclasses import replace

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.clues import Clues
from ascend_cli.bisect.odds import odds
from ascend_cli.bisect.offers import switches_without_a_start
from ascend_cli.bisect.switches import with_switches
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, replan
from ascend_cli.launch.recipe_writing import recipe_of, save_recipe
from ascend_cli.launch.role_kinds import kind_of
from ascend_cli.launch.role_options import changing_role, options_by_role
from ascend_cli.launch.stored import read_launch, save_planned
from ascend_cli.monitor.outcome import Verdict
from testkit.paths import ROOT

PROXY = "python proxy.py --port {port} --prefiller-ports {prefill.port} --decoder {decode.url}"


def role(kv_role, chips, port, **flags):
    connector = {"kv_connector": "MooncakeConnectorV1", "kv_role": kv_role, "kv_port": 30000 + port % 100}
    flags = {"port": port, "kv-transfer-config": connector, **flags}
    return {"flags": flags, "env": {"ASCEND_RT_VISIBLE_DEVICES": chips}}


PREFILL, DECODE = role("kv_producer", 0, 8110), role("kv_consumer", 1, 8120)


@pytest.fixture
def plan(config_model, tmp_path):
    def planned(keys=None, port=None, **options):
        roles = {"prefill": PREFILL, "decode": DECODE}
        recipe = {"version": 1, "model": str(config_model), "roles": roles, "proxy": {"command": PROXY}}
        (tmp_path / "roles.yaml").write_text(json.dumps(recipe | (keys or {})))
        options = {"recipe": str(tmp_path / "roles.yaml"), "soc": "910b3", "engine": "0.23.0", **options}
        return plan_launch(LaunchOptions(**options), port=port, default_port=8000, dry_run=True)

    return planned


def commands(launch):
    return {name: own.command_line() for name, own in launch.roles.items()}, launch.proxy


def test_the_whole_has_the_proxys_address_and_each_role_its_own(plan):
    launch = plan()
    assert launch.url == "http://127.0.0.1:8000"
    assert launch.proxy[2:] == (
        "--port",
        "8000",
        "--prefiller-ports",
        "8110",
        "--decoder",
        "http://127.0.0.1:8120",
    )
    assert list(launch.to_json()["roles"]) == ["prefill", "decode"]
    assert plan(only_role="decode", port=None).argv == launch.roles["decode"].argv


def test_a_roles_options_win_over_the_common_ones_and_those_over_the_recipe(plan):
    keys = {
        "flags": {"max-num-seqs": 4, "seed": 1},
        "roles": {"prefill": PREFILL, "decode": {**DECODE, "graph_mode": "full_decode_only"}},
    }
    own = ("decode --env A=own -- --max-num-seqs 16",)
    roles = plan(keys, env={"A": "common"}, engine_args=("--max-num-seqs", "8"), role_options=own).roles
    assert [(r.max_num_seqs, r.env["A"], r.flags["seed"]) for r in roles.values()] == [
        (8, "common", 1),
        (16, "own", 1),
    ]
    assert roles["decode"].graph_mode.value == "full_decode_only" != roles["prefill"].graph_mode.value


def test_each_role_can_come_from_its_script_with_its_own_arguments(plan, config_model, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text(
        f"export ASCEND_RT_VISIBLE_DEVICES=$1\nvllm serve {config_model} --port $2 --api-key hunter2hunter2 "
        """--kv-transfer-config '{"kv_connector":"MooncakeConnectorV1","kv_role":"'$3'"}'\n"""
    )
    launch = plan(
        recipe=None,
        roles=(f"p={script}", f"d={script}"),
        proxy="python proxy.py \\\n  --host\xa0127.0.0.2 --port=8080 --prefiller-ports 8110",
        role_options=(
            "p --set 1=0 --set 2=8110 --set 3=kv_producer",
            "d --set 1=1 --set 2=8120 --set 3=kv_consumer",
        ),
    )
    assert (launch.url, [own.port for own in launch.roles.values()]) == (
        "http://127.0.0.2:8080",
        [8110, 8120],
    )
    save_planned(launch, tmp_path)
    assert "hunter2" not in (tmp_path / "launch.yaml").read_text() + (tmp_path / "launch.json").read_text()
    script.unlink()
    again = plan_launch(read_launch(tmp_path).options, dry_run=True)
    assert [own.argv for own in again.roles.values()] == [own.argv for own in launch.roles.values()]
    assert again.proxy == launch.proxy
    assert launch.proxy[:3] == ("python", "proxy.py", "--host")


def test_a_switch_changes_its_role_alone_and_goes_into_the_recipe(plan, tmp_path):
    launch = plan()
    offers = {switch.name: switch for switch in switches_without_a_start(launch)}
    assert not [name for name in offers if name.endswith("/kv_transfer") or "/" not in name]
    before = commands(launch)[0]
    for name in (
        "decode/graph_mode=none",
        "decode/npu::npu_swiglu",
        "decode/prefix_caching",
        "decode/TASK_QUEUE_ENABLE",
    ):
        switched = replan(launch, with_switches(launch.options, [offers[name]]))
        after = commands(switched)[0]
        assert (after["prefill"] == before["prefill"], after["decode"] == before["decode"]) == (True, False)
        save_recipe(recipe_of(switched, "cured"), tmp_path / "cured.yaml")
        assert commands(plan(recipe=str(tmp_path / "cured.yaml"))) == commands(switched)


@pytest.mark.parametrize("blamed", ["prefill", "decode"])
def test_the_odds_go_to_the_role_at_fault(plan, blamed):
    launch = plan()
    clues = Clues(Verdict.HANG, True, recorded=("npu::npu_swiglu",), certain=True, role=blamed)
    chances = odds(launch, switches_without_a_start(launch), clues)
    assert next(iter(chances)) == f"{blamed}/npu::npu_swiglu"
    assert all(chance.probability > 0 for chance in chances.values())
    assert sum(chance.probability for chance in chances.values()) < 1


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"proxy": None}, {}, "needs a proxy"),
        ({"roles": {}}, {}, "2 to 64 roles"),
        ({"roles": {"prefill": PREFILL}}, {}, "No role does decode"),
        ({"roles": {"prefill": PREFILL, "decode": {}}}, {}, "has no --kv-transfer-config"),
        ({"roles": {"prefill": PREFILL, "x": role("kv_both", 1, 8120)}}, {}, "does not say whether"),
        ({"roles": {"prefill": PREFILL, "proxy": DECODE}}, {}, "the proxy is no role"),
        ({"roles": {"prefill": PREFILL, "../x": DECODE}}, {}, "roles"),
        ({"roles": {"prefill": PREFILL, "decode": role("kv_consumer", 0, 8120)}}, {}, "both use chip 0"),
        ({"roles": {"prefill": PREFILL, "decode": role("kv_consumer", 1, 8110)}}, {}, "both use port 8110"),
        (
            {"roles": {"prefill": PREFILL, "p2": role("kv_producer", 2, 8210), "decode": DECODE}},
            {},
            "port 30010",
        ),
        ({}, {"role_options": ("decode -- --served-model-name other",)}, "different names"),
        ({}, {"role_options": ("decoder --tier host",)}, "Did you mean decode"),
        ({}, {"role_options": ("decode --virtual 310p3",)}, "unrecognized arguments"),
        ({}, {"role_options": ("decode --env 'A=b",)}, "closing quotation"),
        ({}, {"role_options": ("decode --env HF_TOKEN=x",)}, "holds a secret"),
        ({}, {"role_options": ("decode --graph-mode fast",)}, "Role decode: "),
        ({}, {"proxy": "python proxy.py --api-key hunter2hunter2 --port 1"}, "holds a secret"),
        ({}, {"proxy": "python proxy.py"}, "on which port"),
        ({}, {"proxy": " "}, "is empty"),
        ({}, {"proxy": "python proxy.py --port 8080", "port": 9000}, "listens on port 8080"),
        ({}, {"proxy": "python proxy.py --port {port} {decoder.url}"}, "no role decoder"),
        ({}, {"roles": ("decode.sh",)}, "NAME=FILE"),
        ({}, {"roles": ("decode=decode.sh",)}, "two roles named decode"),
        ({}, {"soc": "310p3"}, "no KV on a 310P"),
        ({}, {"only_role": "decod"}, "Did you mean decode"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_with_the_reason(plan, keys, options, words):
    with pytest.raises(UsageError) as refusal:
        plan(keys, **options)
    assert words in f"{refusal.value.message} {refusal.value.fix}"


def test_any_options_of_a_role_are_read_back_or_refused():
    dice = random.Random(0)
    pieces = [
        "--env",
        "A=b c",
        "--unset",
        "B",
        "--",
        "--seed",
        "1",
        "--tier",
        "'",
        '"',
        "$x",
        "é",
        "--set",
        "-h",
        "",
    ]
    accepted = 0
    for _ in range(150):
        words = ["decode", *dice.choices(pieces, k=dice.randrange(6))]
        options = LaunchOptions(role_options=(dice.choice([shlex.join, " ".join])(words),))
        try:
            own = options_by_role(options)["decode"]
        except UsageError:
            continue
        accepted += 1
        again = options_by_role(changing_role(options, "decode", lambda same: replace(same, tier="host")))
        assert again["decode"].public() == replace(own, tier="host").public()
    assert accepted > 15


def test_the_manuals_recipe_plans(plan, config_model, tmp_path):
    (tmp_path / "pd.yaml").write_text(
        (ROOT / "docs/roles.md").read_text().split("```")[3].removeprefix("yaml")
    )
    launch = plan(recipe=str(tmp_path / "pd.yaml"), model=str(config_model))
    assert [kind_of(own) for own in launch.roles.values()] == ["prefill", "decode"]
