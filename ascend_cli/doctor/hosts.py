"""`ascend doctor --hosts`: each node examines itself, and only what differs or fails is shown."""

import json
from dataclasses import replace
from typing import Any

from ascend_cli.base import output
from ascend_cli.base.errors import AscendError
from ascend_cli.base.findings import Finding, error
from ascend_cli.base.parallel import at_once
from ascend_cli.doctor.nodes import SavedNode, compare_nodes, take_saved
from ascend_cli.doctor.report import DoctorReport
from ascend_cli.hardware.host import Host
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.launch.hosts import shared_variables
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch
from ascend_cli.launch.recipe import load_recipe
from ascend_cli.launch.remote import RemoteHost, remote_hosts

_DEADLINE = 900.0


def examine_hosts(machine: Host, options: LaunchOptions, knowledge: Knowledge) -> DoctorReport:
    """A host that cannot be reached is a finding, and the others are examined all the same."""
    if options.recipe is not None:
        # A bad recipe is bad input, and is refused before anything slow.
        load_recipe(options.recipe, machine, options)
    own = LaunchOptions(python=options.python, soc=options.soc)

    def examine(host: RemoteHost) -> list[SavedNode] | Finding:
        arguments = {"options": own, "variables": shared_variables(machine), "language": knowledge.language}
        try:
            result = host.connect().call(dict[str, Any], "examine", _DEADLINE, **arguments)
            nodes, _ = take_saved(host.name, json.dumps({"schema": output.SCHEMA, **result}))
        except AscendError as failure:
            return error("node-unreachable", failure.message, failure.fix)
        named = (node.description.model_copy(update={"name": host.name}) for node in nodes)
        return [replace(node, description=name) for node, name in zip(nodes, named, strict=True)]

    answers = at_once(examine, dict.fromkeys(remote_hosts(options)))
    unreachable = [answer for answer in answers if isinstance(answer, Finding)]
    nodes = [node for answer in answers if isinstance(answer, list) for node in answer]
    findings = [*unreachable, *compare_nodes(nodes, knowledge)]
    if options.recipe is not None and not unreachable:
        try:
            findings += draft_launch(options, machine).problems
        except AscendError as refusal:
            findings.append(error("launch-refused", refusal.message, refusal.fix))
    return DoctorReport(findings, hosts=[node.description.model_dump() for node in nodes])
