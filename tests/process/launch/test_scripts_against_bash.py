"""What is read from a generated script equals what bash gives to a stand-in `vllm`."""

import os

import pytest

from ascend_cli.hardware.host import Host
from ascend_cli.launch.flags import format_flags, parse_flags
from ascend_cli.launch.options import changed
from ascend_cli.launch.recipe import load_recipe
from ascend_cli.launch.script.blanks import Blanks
from ascend_cli.launch.script.shell import ShellReader
from ascend_cli.launch.script.state import ShellState
from ascend_cli.launch.script.syntax import read_script
from testkit.launch_scripts import OF_BASH, ScriptWriter, environment, run_in_bash

ARGUMENTS = ("first", "second one")
SCRIPTS = int(os.environ.get("SCRIPTS_AGAINST_BASH", 200))


@pytest.mark.parametrize("part", range(4))
def test_words_and_variables_are_those_of_bash(tmp_path, part):
    path, environ = tmp_path / "start.sh", environment(tmp_path)
    for seed in range(part, SCRIPTS, 4):
        path.write_text(text := ScriptWriter(seed).script())
        state = ShellState.started_with(environ, str(tmp_path))
        state.arguments = ARGUMENTS
        reader = ShellReader(state, Blanks({}, environ), str(path))
        reader.follow(read_script(path))
        [call] = reader.calls
        variables = changed(environ, {k: v for k, v in call.state.changes().items() if k not in OF_BASH})
        read = (["serve", *(word.text for word in call.arguments)], variables)
        assert read == run_in_bash(path, tmp_path, ARGUMENTS), f"seed {seed}:\n{text}"


def test_the_recipe_gives_the_launch_of_bash_also_with_windows_line_ends(tmp_path):
    path, environ = tmp_path / "start.sh", environment(tmp_path)
    for seed in range(40):
        path.write_text(text := ScriptWriter(seed).launch())
        (_, model, *flags), variables = run_in_bash(path, tmp_path)
        path.write_text(text, newline="\r\n" if seed % 2 else "\n")
        recipe = load_recipe(path, Host(environ, cwd=tmp_path))
        read = (recipe.model, format_flags(recipe.flags), changed(environ, recipe.env))
        assert read == (model, format_flags(parse_flags(flags)), variables), f"seed {seed}:\n{text}"
