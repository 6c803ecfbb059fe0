"""Telling a failure that no switch can cure: that of a card, the disk, the installation or the host."""

from ascend_cli.base.findings import Finding, root_cause
from ascend_cli.base.folders import lack_of_room
from ascend_cli.bisect.config_keys import knowledge
from ascend_cli.knowledge.schema import Role
from ascend_cli.launch.role_kinds import PROXY
from ascend_cli.launch.shared_checks import unhealthy_chips
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.outcome import Outcome, Verdict

_NOT_THE_ENGINE = ("install", "host", "model")


def outside_cause(outcome: Outcome, engine: Engine) -> str | None:
    """The cause in a sentence, if it lies outside the engine's settings."""
    if full := lack_of_room(engine.folder):
        return f"The disk is full. {full.message}"
    if outcome.failure and outcome.failure.role == PROXY:
        return "The proxy has failed."
    for finding in outcome.evidence.findings:
        if finding.is_error and finding.id in knowledge().odds.card_faults:
            return f"A card or its link is faulty: {finding.title}."
    for host, chips in engine.chips().items():
        where = f" of {host}" if host else ""
        # A mere warning is common on a card that works.
        for found in unhealthy_chips([chip for chip in chips if (chip.health or "").lower() != "warning"]):
            return f"A card{where} is faulty. npu-smi reports {found.evidence}."
    cause = root_cause(outcome.evidence.findings)
    if cause and outcome.verdict is Verdict.CRASH and _has_no_switch(cause):
        return f"{cause.title.rstrip('.')}."
    return None


def _has_no_switch(cause: Finding) -> bool:
    table = knowledge()
    if kind := table.exceptions.get(cause.id):
        return kind.blame in _NOT_THE_ENGINE
    signature = table.signatures.get(cause.id)
    if signature is None or any(cause.id in fault.ids and fault.has_workaround for fault in table.faults):
        return False
    # A signature that names its cause outright has a fix of its own, which is the user's to make.
    is_symptom = signature.symptom or signature.asynchronous or signature.timeout
    return signature.role is Role.FAULT and not (is_symptom or cause.suspects or signature.change)
