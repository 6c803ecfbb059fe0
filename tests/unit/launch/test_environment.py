"""What is exported in the shell belongs to the launch."""

import json

import pytest

from ascend_cli.bisect import stored
from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.switches import setting_changes, setting_switches
from ascend_cli.bisect.trials import SearchConfig
from ascend_cli.launch.environment import inherited_from
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.recipe_writing import recipe_of

SETTINGS = {
    "HCCL_BUFFSIZE": "512",
    "ASCEND_BUFFER_POOL": "4:8",
    "ACLNN_CACHE_LIMIT": "10",
    "CPU_AFFINITY_CONF": "2",
    "LD_PRELOAD": "/lib/jemalloc.so",
}
OBSERVING = {"HCCL_EXEC_TIMEOUT": "60", "VLLM_LOGGING_LEVEL": "DEBUG", "ASCEND_SLOG_PRINT_TO_STDOUT": "1"}
OF_THE_MACHINE = {
    "ASCEND_HOME_PATH": "/usr/local/Ascend/cann",
    "ASCEND_RT_VISIBLE_DEVICES": "0",
    "HCCL_SOCKET_IFNAME": "eth0",
    "VLLM_ASSETS_CACHE": "/data/assets",
    "SOC_VERSION": "ascend910b1",
}
SECRETS = {
    "HF_TOKEN": "hush-token",
    "HF_ENDPOINT": "https://me:hush-word@hub.example",
    "VLLM_X": "hush-token",
}
UNRELATED = {"EDITOR": "vi", "GITHUB_TOKEN": "hush-other", "ASCEND_CLI_PROBE_TIMEOUT": "5"}
SHELL = SETTINGS | OBSERVING | OF_THE_MACHINE | SECRETS | UNRELATED


@pytest.fixture
def exported(monkeypatch):
    for name, value in SHELL.items():
        monkeypatch.setenv(name, value)


def ours(table):
    return {name: value for name, value in table.items() if name in SHELL}


def test_the_stored_launch_has_the_values_and_only_the_names_of_secrets(draft, exported):
    kept = draft().to_json()
    assert ours(kept["inherited_env"]) == SETTINGS | OBSERVING | OF_THE_MACHINE
    assert kept["inherited_secrets"] == sorted(SECRETS)
    assert "hush" not in json.dumps(kept)


def test_a_cures_recipe_has_the_settings_that_the_launch_left_alone(draft, exported):
    recipe = recipe_of(draft(env={"HCCL_BUFFSIZE": None, "CPU_AFFINITY_CONF": "1"}), "cure")
    assert ours(recipe.env) == SETTINGS | OBSERVING | {"HCCL_BUFFSIZE": None, "CPU_AFFINITY_CONF": "1"}


def test_bisect_can_unset_each_setting_and_nothing_else(draft, exported):
    switches = ours({switch.name: setting_changes(switch) for switch in setting_switches(draft(), "")})
    assert switches == {name: ({}, {name: None}) for name in SETTINGS}


def test_a_resumed_bisect_drops_new_settings_unless_its_journal_kept_only_a_few():
    variables, now = {"HCCL_BUFFSIZE": "512"}, {"HCCL_ALGO": "ring", "ASCEND_HOME_PATH": "/cann"}
    old, new = (
        BisectJob(LaunchOptions(), SearchConfig(), variables=variables, all_variables=a) for a in (0, 1)
    )
    assert stored.shell_changes(old, now) == variables
    assert stored.shell_changes(new, now) == variables | {"HCCL_ALGO": None}
    assert stored.secrets_needed(new, SHELL) == inherited_from(SHELL).secrets == tuple(sorted(SECRETS))
