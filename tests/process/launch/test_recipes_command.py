from ascend_cli.launch.recipe import load_recipe
from testkit.cli import ascend
from testkit.recipes import MINE, NAMES


def test_the_command_lists_filters_and_shows(tmp_path):
    listed = ascend("recipes", "--json").json["recipes"]
    assert sorted(recipe["name"] for recipe in listed) == NAMES
    assert len(listed) >= 12
    assert len(ascend("recipes", "--soc", "310p3", "--json").json["recipes"]) in range(8, len(listed))
    (tmp_path / "copy.yaml").write_text(ascend("recipes", "DeepSeek_R1-w8a8-2-nodes-a2").stdout)
    assert load_recipe(tmp_path / "copy.yaml") == load_recipe("deepseek-r1-w8a8-2-nodes-a2")
    unknown = ascend("recipes", "qwen3-32b-w8a")
    assert (unknown.status, "Did you mean qwen3-32b-w8a8?" in unknown.stderr) == (2, True)


def test_the_users_own_are_listed_and_a_broken_one_hides_none(tmp_path):
    folder = tmp_path / "ascend/recipes"
    folder.mkdir(parents=True)
    (folder / "[red]mine.yaml").write_text(MINE)
    (folder / "broken.yaml").write_text("version: 1\nflag: {}\n")
    result = ascend("recipes", env={"XDG_CONFIG_HOME": str(tmp_path)})
    assert (result.status, "[red]mine" in result.stdout, "qwen3-8b" in result.stdout) == (0, True, True)
    assert "broken.yaml: Unknown key `flag`" in result.stderr
