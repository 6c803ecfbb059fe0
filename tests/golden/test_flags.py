"""Every released command, option and argument is still accepted, and means the same."""

import pytest
import typer.main

from ascend_cli.app import build_app
from tests.golden.released import ascend, released

COMMANDS = ("serve", "stress", "accuracy", "bisect", "probe", "recipes", "ops", "soc", "doctor")


def parameters(name):
    """Options go by each of their spellings, and arguments by their place."""
    group = typer.main.get_command(build_app())
    command = group if name == "ascend" else group.get_command(typer.Context(group), name)
    found, place = {}, 0
    for parameter in command.params:
        facts = {
            "flag": bool(getattr(parameter, "is_flag", False)),
            "multiple": parameter.multiple,
            "nargs": parameter.nargs,
            "required": parameter.required,
            "default": parameter.default,
            "envvar": parameter.envvar,
        }
        if parameter.param_type_name == "argument":
            place += 1
            found[f"argument {place}"] = facts
        else:
            found |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
    return found


@pytest.mark.parametrize("command", ["ascend", *COMMANDS])
def test_the_released_options_and_arguments_are_kept(command):
    today = parameters(command)
    for name, facts in released("flags", command, today).items():
        assert name in today
        # What was required may become optional.
        assert today[name] == facts | {"required": facts["required"] and today[name]["required"]}, name


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_0_and_an_unknown_option_with_2(command):
    assert ascend(command, "--help").status == 0
    assert ascend(command, "--no-such-option").status == 2


def test_the_version_is_shown():
    result = ascend("--version")
    assert (result.status, result.stdout.split()[0]) == (0, "ascend")
