import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe import load_recipe

HEAD = """export HCCL_IF_IP=$local_ip HCCL_BUFFSIZE=200
vllm serve org/model --port 8004 --data-parallel-size 4 --data-parallel-size-local 2 \\
  --data-parallel-address $local_ip --additional-config '{"a": 1, "b": 0}'
"""
OTHER = """export HCCL_IF_IP=$local_ip HCCL_BUFFSIZE=200
vllm serve org/model --headless --data-parallel-size 4 --data-parallel-size-local 2 \\
  --data-parallel-start-rank 2 --data-parallel-address $node0_ip --additional-config '{"a": 1, "b": 2}'
"""
VALUES = ("node0:local_ip=127.0.0.1", "node1:local_ip=127.0.0.2", "node0_ip=127.0.0.1")


@pytest.fixture
def scripts(tmp_path):
    def write(other=OTHER):
        (tmp_path / "a.sh").write_text(HEAD)
        (tmp_path / "b.sh").write_text(other)
        return f"{tmp_path}/a.sh,{tmp_path}/b.sh"

    return write


def test_each_node_gets_what_its_own_script_says(scripts):
    recipe = load_recipe(scripts(), None, LaunchOptions(script_values=VALUES))
    assert (recipe.env, recipe.flags["additional-config"]) == ({"HCCL_BUFFSIZE": "200"}, {"a": 1})
    assert recipe.nodes[0].flags == {"port": 8004, "additional-config": {"b": 0}}
    where = {"soc": "910b3", "engine": "0.23.0", "node": 1, "head": "127.0.0.1", "script_values": VALUES}
    options = LaunchOptions(recipe=scripts(), without=("additional-config",), **where)
    launch = plan_launch(options, dry_run=True)
    assert (launch.headless, launch.env["HCCL_IF_IP"]) == (True, "127.0.0.2")
    assert (launch.flags["data-parallel-start-rank"], lookup(launch.flags, "additional-config.b")) == (
        2,
        None,
    )


@pytest.mark.parametrize(
    ("other", "values", "said"),
    [
        (OTHER.replace("org/model", "org/other"), VALUES, "a.sh and b.sh name different models"),
        (OTHER.replace("--headless", "--enforce-eager"), VALUES, "differ in --enforce-eager"),
        (OTHER, (*VALUES, "typo=1"), "no use for --set typo"),
        (OTHER, (*VALUES, "node0:node0_ip=1"), "a.sh has no use"),
        (OTHER, (*VALUES, "node2:local_ip=1"), "there are 2 scripts"),
        (OTHER, VALUES[::2], "--set node1:NAME=VALUE"),
    ],
)
def test_scripts_that_make_no_launch_are_refused(scripts, other, values, said):
    with pytest.raises(UsageError) as refusal:
        load_recipe(scripts(other), None, LaunchOptions(script_values=values))
    assert said in refusal.value.message + refusal.value.fix
