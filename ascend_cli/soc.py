"""`ascend soc`: an inventory of chips as a table, as JSON, and as an exit status."""

from dataclasses import asdict

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ascend_cli.base.errors import Exit
from ascend_cli.hardware.families import Capabilities
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Chip, Inventory


def exit_status(found: Inventory, live: bool) -> Exit:
    if found.supported is False or (not found.chips and (live or found.npu_smi_error)):
        return Exit.PROBLEM
    return Exit.OK if found.supported else Exit.UNKNOWN


def inventory_json(found: Inventory) -> dict[str, object]:
    return {
        "family": found.family,
        "soc": found.soc.name if found.soc else None,
        "supported": found.supported,
        "chips": [asdict(chip) for chip in found.chips],
        "hidden_chips": [asdict(chip) for chip in found.hidden],
        "processes": [asdict(holder) for holder in found.holders],
        "npu_ids": found.npu_ids,
        "npu_smi_version": found.npu_smi_version,
        "npu_smi_error": found.npu_smi_error,
        "source": found.source,
        "capabilities": asdict(found.family.capabilities) if found.family else None,
        "missing": found.missing,
        "notes": found.notes,
    }


def inventory_text(found: Inventory, live: bool) -> RenderableType:
    parts: list[RenderableType] = [Text(_headline(found, live), style="bold")]
    if found.chips:
        parts.append(_table(found))
    lines = [*found.notes, *found.missing]
    if found.hidden:
        lines.append(
            f"{VISIBLE_DEVICES} hides {len(found.hidden)} of {len(found.hidden + found.chips)} chips."
        )
    if found.family and found.supported:
        lines.append(_abilities(found.family.capabilities))
    if found.npu_smi_error and not live:
        lines.append(f"npu-smi said: {found.npu_smi_error}")
    if found.npu_smi_error or (found.family and live and not found.chips):
        lines.append("`ascend doctor` names the cause and the fix.")
    elif live and not found.chips:
        lines.append("With no NPU, `ascend serve --virtual 310p3` runs on the virtual one.")
    elif not live and not found.soc and found.supported is not False:
        lines.append("`npu-smi info -t board -i ID -c 0` prints the whole name (on A5, leave out -c).")
    return Group(*parts, *map(Text, lines))


def _headline(found: Inventory, live: bool) -> str:
    name = found.soc.name if found.soc else next((chip.name for chip in found.chips if chip.name), None)
    verdict = "supported by vllm-ascend" if found.supported else "not supported by vllm-ascend"
    if found.family:
        family = f"family {found.family} ({found.family.capabilities.products})"
        if not found.chips and live:
            return f"No usable NPU, though this host has chips of {family}."
        return f"{name or 'Ascend NPU'}, {family}: {verdict}."
    if name:
        return f"{name}: {verdict}." if found.supported is False else f"{name}: not a chip that ascend knows."
    if found.chips or found.npu_ids:
        return "There is an NPU, but nothing here names its family."
    return "No NPU found."


def _table(found: Inventory) -> Table:
    table = Table("NPU", "Chip", "Name", "Health", "Memory (MB)", "Held by", box=None, pad_edge=False)
    for chip in found.chips:
        holders = [f"{h.name} ({h.pid})" for h in found.holders_of(chip)]
        health = Text(chip.health or "-", style="" if chip.health in (None, "OK") else "yellow")
        name = Text(chip.name or "-")
        table.add_row(str(chip.npu), str(chip.chip), name, health, _memory(chip), Text(", ".join(holders)))
    return table


def _memory(chip: Chip) -> str:
    return " / ".join(
        "-" if size is None else str(size) for size in (chip.memory_used_mb, chip.memory_total_mb)
    )


def _abilities(can: Capabilities) -> str:
    return (
        f"Model dtypes: {', '.join(can.dtypes)}. Quantized weights: {', '.join(can.quantized_weights)}. "
        f"Triton: {'yes' if can.triton else 'no'}.\n"
        f"Image: quay.io/ascend/vllm-ascend:<tag>{can.image_suffix}"
    )
