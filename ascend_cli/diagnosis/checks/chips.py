"""The chips: whether they are supported, their health, and who holds their memory."""

from collections.abc import Iterator

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Chip

# An idle chip shows up to about 5 GB in use, on the largest.
_IDLE_MB = 4096
_IDLE_SHARE = 0.1


def support(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    found = stack.inventory
    name = found.soc or next((chip.name for chip in found.chips if chip.name), found.family)
    if found.supported is False:
        yield knowledge.finding("chip-unsupported", f"npu-smi: {name}", name=name)
    elif found.supported is None and name:
        yield knowledge.finding("chip-not-known", f"npu-smi: {name}", name=name)
    elif found.supported is None:
        yield knowledge.skipped("chip-support", "no_family")
    if wrong := [sentence for sentence in found.missing if sentence.startswith(VISIBLE_DEVICES)]:
        severity = Severity.WARNING if found.chips else Severity.ERROR
        yield knowledge.finding("visible-devices-wrong", wrong[0], severity, count=len(found.chips))


def health(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    chips = stack.inventory.chips
    if not any(chip.health for chip in chips):
        yield knowledge.skipped("chip-health", "no_table")
    if unwell := [chip for chip in chips if chip.health and chip.health.upper() != "OK"]:
        grave = any(chip.health in ("Alarm", "Critical") for chip in unwell)
        yield knowledge.finding(
            "chip-health",
            "\n".join(f"{chip.label}: {chip.health}" for chip in unwell),
            Severity.ERROR if grave else Severity.WARNING,
            count=len(unwell),
            health=", ".join(dict.fromkeys(str(chip.health) for chip in unwell)),
            npu=unwell[0].npu,
            chip=unwell[0].chip,
        )


def memory(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    chips = stack.inventory.chips
    if all(chip.memory_used_mb is None for chip in chips):
        yield knowledge.skipped("chip-memory", "no_table")
    seen, unseen = [], []
    for chip in chips:
        usage = f"{chip.label}: {chip.memory_used_mb} / {chip.memory_total_mb} MB"
        holders = stack.inventory.holders_of(chip)
        if holders:
            seen.append(f"{usage}; {', '.join(f'{h.name} (pid {h.pid}) {h.memory_mb} MB' for h in holders)}")
        elif _is_used(chip):
            unseen.append(usage)
    if seen:
        yield knowledge.finding("memory-held", "\n".join(seen), count=len(seen))
    if unseen:
        yield knowledge.finding("memory-held-elsewhere", "\n".join(unseen), count=len(unseen))


def _is_used(chip: Chip) -> bool:
    # A virtual slice of a chip always shows all of its memory as used.
    if chip.memory_used_mb is None or not chip.memory_total_mb or "vir" in (chip.name or ""):
        return False
    return chip.memory_used_mb > max(_IDLE_MB, _IDLE_SHARE * chip.memory_total_mb)
