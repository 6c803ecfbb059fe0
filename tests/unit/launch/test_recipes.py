import dataclasses

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import known_release
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe import load_recipe
from ascend_cli.launch.recipe_writing import recipe_of, save_recipe
from testkit.recipes import MINE, NAMES


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.yaml").write_text(MINE)
    return str(tmp_path / "mine.yaml")


@pytest.mark.parametrize("name", NAMES)
def test_a_bundled_recipe_passes_every_check_wherever_it_claims_to_work(name):
    recipe = load_recipe(name)
    assert recipe.source.startswith("https://github.com/vllm-project/vllm-ascend/blob/")
    releases = [r for r in ("0.18.0", "0.23.0", "0.35.0rc1") if known_release(r).within(recipe.releases)]
    assert recipe.releases
    assert "0.23.0" in releases
    for family, release in ((family, release) for family in recipe.families for release in releases):
        for node in range(len(recipe.nodes)) or [None]:
            head = None if node is None else "127.0.0.1"
            options = LaunchOptions(recipe=name, soc=family.value, engine=release, node=node, head=head)
            said = {problem.id for problem in plan_launch(options, dry_run=True).problems}
            assert said <= {"model-unread", "model-absent"}


def test_a_recipe_gives_flags_variables_mode_and_fallbacks(draft, mine, monkeypatch):
    monkeypatch.setenv("HCCL_OP_EXPANSION_MODE", "AIV")
    launch = draft(recipe=mine)
    assert (launch.graph_mode.name, launch.capture_sizes, launch.max_num_seqs) == (
        "FULL_DECODE_ONLY",
        (1, 8),
        8,
    )
    assert launch.fallbacks == {"npu::npu_rms_norm": "torch"}
    assert "--no-enable-prefix-caching" in launch.argv
    assert (launch.env["HCCL_BUFFSIZE"], launch.env["OMP_PROC_BIND"]) == ("512", "false")
    assert "HCCL_OP_EXPANSION_MODE" not in launch.environment
    assert [problem.id for problem in launch.problems] == ["recipe-overrides-variable"]


def test_options_win_over_the_recipe(draft, mine):
    launch = draft(
        *(
            "--max-num-seqs",
            "4",
            "--additional-config.enable_kv_nz=true",
            "--max-cudagraph-capture-size",
            "2",
        ),
        recipe=mine,
        graph_mode="piecewise",
        fallbacks=("npu_rms_norm=vendor",),
        env={"HCCL_BUFFSIZE": None},
        without=("seed",),
    )
    assert (launch.graph_mode.name, launch.capture_sizes, launch.max_num_seqs) == ("PIECEWISE", (1, 2), 4)
    assert lookup(launch.flags, "additional-config") == {"weight_nz_mode": 2, "enable_kv_nz": True}
    assert (launch.fallbacks, "HCCL_BUFFSIZE" in launch.env, "seed" in launch.flags) == ({}, False, False)


def test_a_recipes_hub_is_for_its_own_model_only(draft):
    assert draft(recipe="qwen3-32b-w8a8", model=None).env["VLLM_USE_MODELSCOPE"] == "True"
    assert "VLLM_USE_MODELSCOPE" not in draft(recipe="qwen3-32b-w8a8").env


def test_a_saved_recipe_gives_the_same_launch_without_its_keys(draft, mine, tmp_path):
    changes = {
        "fallbacks": ("aten::exponential_=host",),
        "env": {"A": None, "B": "010"},
        "workarounds": False,
    }
    first = draft("--api-key", "hush-hush", "--no-async-scheduling", "--port", "9001", recipe=mine, **changes)
    save_recipe(recipe_of(first, "cure"), tmp_path / "cure.yaml")
    assert "hush" not in (tmp_path / "cure.yaml").read_text()
    again = draft("--port", "9001", recipe=str(tmp_path / "cure.yaml"), model=None)
    assert (again.argv, again.env, again.unset) == (first.argv, first.env, first.unset)
    assert (again.recipe.families, again.problems) == ((Family.A2,), ())


@pytest.mark.parametrize(
    "saved",
    [
        MINE.replace("\n", "\r\n").encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.encode("gb18030"),
        MINE.replace("  ", "\xa0\xa0").encode(),
        f"My recipe:\n\n```yaml\n{MINE}```\n".encode(),
        "".join(f"    {line}\n" for line in MINE.splitlines()).encode(),
        f"---\n{MINE}notes:\n".encode(),
    ],
    ids=["windows", "utf-16", "gb18030", "no-break spaces", "fenced", "indented", "empty key"],
)
def test_a_recipe_as_people_save_it(mine, tmp_path, saved):
    clean = load_recipe(mine)
    (tmp_path / "mine.yaml").write_bytes(saved)
    assert load_recipe(mine) == clean


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\ngraph_mod: full", "Unknown key `graph_mod`. Did you mean `graph_mode`"),
        ("version: 1\nnodes: [{flag: {}}]", "Unknown key `nodes.0.flag`. Did you mean `flags`"),
        ("version: 1\ngraph_mode: FULL_AND_PIECEIWSE", "Did you mean full_and_piecewise"),
        ("version: 1\nfamilies: A2", "must be a list"),
        ("version: 1\nreleases: newest", "`releases`"),
        ("version: 1\nenv: {A B: 1}", "`env.A B"),
        ("version: 1\nflags: {tensor-parallel-size 2: }", "is not the name of a flag"),
        ("version: 1\nflags: {additional-config: '{oops'}", "needs a JSON object"),
        ("version: 1\nflags: {seed: 1, seed: 2}", "line 2.*`seed` is given twice"),
        ("version: 2", "version 2"),
        ("model: a/b", "has no `version`"),
        ("version: 1\nflags:\n\tseed: 1", "line 3"),
        ("- a\n- b", "is no recipe"),
        ("version: 1\nmodel: !!python/name:os.getcwd ''", "not valid YAML"),
        (BOMB, "expands to more than"),
        ("a: &a [*a]", "cannot be read"),
        ("a: " + "x" * 300_000, "larger than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "bad.yaml")


def node(name, number, **changes):
    options = LaunchOptions(recipe=name, soc="a2", engine="0.23.0", node=number, head="127.0.0.1")
    return plan_launch(dataclasses.replace(options, **changes), dry_run=True)


def test_each_data_parallel_node_gets_its_command_and_network_variables():
    first, second = (node("deepseek-r1-w8a8-2-nodes-a2", number) for number in (0, 1))
    assert (first.headless, second.headless, second.flags["data-parallel-start-rank"]) == (False, True, 2)
    for launch in (first, second):
        assert (launch.flags["data-parallel-address"], launch.parallelism.local_ranks) == ("127.0.0.1", 8)
        assert (launch.env["HCCL_IF_IP"], launch.env["HCCL_SOCKET_IFNAME"]) == ("127.0.0.1", "lo")
    chosen = node("deepseek-r1-w8a8-2-nodes-a2", 1, env={"HCCL_SOCKET_IFNAME": "bond0"})
    assert chosen.env["HCCL_SOCKET_IFNAME"] == "bond0"


def test_ray_nodes_carry_the_plan_but_not_the_heads_network():
    head, worker = (node("qwen3-235b-a22b-2-nodes-ray", number, tier="torch") for number in (0, 1))
    assert head.prerequisite[:3] == ("ray", "start", "--head")
    assert (head.argv[:2], head.parallelism.reporting_ranks) == (("vllm", "serve"), 16)
    assert worker.argv[:4] == ("ray", "start", "--address=127.0.0.1:6379", "--block")
    assert worker.env["ASCEND_CLI_PLAN"] == head.plan.to_json()
    copied = set(head.env["VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"].split(","))
    assert "ASCEND_CLI_PLAN" in copied
    assert not copied & {"HCCL_IF_IP", "GLOO_SOCKET_IFNAME", "ASCEND_RT_VISIBLE_DEVICES"}


@pytest.mark.parametrize("changes", [{"node": None}, {"node": 2}, {"node": -1}, {"node": -5}, {"head": None}])
def test_a_node_needs_its_number_and_the_head(changes):
    with pytest.raises(UsageError, match="runs on 2 nodes"):
        node("deepseek-r1-w8a8-2-nodes-a2", 0, **changes)
