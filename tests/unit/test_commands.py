"""The same mistake gets the same answer from every command."""

import pytest

from ascend_cli.app import COMMANDS
from tests.golden.released import ascend

LAUNCHING = ("serve", "stress", "accuracy", "bisect")


def refusal(*words):
    result = ascend(*words, "--json")
    error = result.json["error"]
    assert (result.status, result.stderr) == (2, f"error: {error['message']}\n  {error['fix']}\n")
    return f"{error['message']} {error['fix']}"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_misspelt_option(command):
    assert f"ascend {command} has no option --jsn. Did you mean --json?" in refusal(command, "--jsn")


@pytest.mark.parametrize("command", LAUNCHING)
def test_no_model(command):
    assert "No model was given. Give a MODEL, a --recipe or --from RUN." in refusal(command)


@pytest.mark.parametrize("command", ["doctor", *LAUNCHING[1:]])
def test_a_servers_address_in_place_of_the_argument(command):
    said = refusal(command, "http://me:hush-hush@127.0.0.1:1/v1")
    assert ("is a server's address" in said, "--url" in said, "hush" in said) == (True, True, False)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("serv", "'serv'"),
        ("probe", "'--url'. See `ascend probe --help`."),
        ("compare a", "'B'"),
        ("runs extra", "extra"),
        ("doctor --pid x", "'--pid'"),
        ("recipes --recipe mine", "It is an option of `ascend serve`"),
        ("serve m --heal --heal-attempts 0", "--heal-attempts must be from 1 to 100, not 0."),
        ("accuracy m --seed -1", "--seed must be at least 0, not -1."),
    ],
)
def test_any_bad_call_gets_one_message_and_its_json(words, said):
    assert said in refusal(*words.split())


def test_the_help_has_a_commands_own_options_before_the_shared_ones():
    text = ascend("bisect", "--help").stdout
    order = ("\nOptions:", "  --budget", "\nLoad options:", "  --rate", "\nLaunch options:", "  --unset")
    assert sorted(order, key=text.index) == list(order)
