"""What cannot work, found before any weight loads. Every command shares these rules."""

from ascend_cli.launch.checks import host, memory, model, settings, virtual
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.problems import Problem

_CHECKS = (
    host.build,
    host.release,
    host.chips,
    host.address,
    settings.recipe_fit,
    model.dtype,
    model.heads,
    model.context,
    model.features,
    memory.fit,
    virtual.limits,
    settings.graph_variables,
    settings.graph_mode,
    settings.config_keys,
    settings.variables,
)


def check_launch(launch: Launch) -> list[Problem]:
    return [problem for check in _CHECKS for problem in check(launch)]
