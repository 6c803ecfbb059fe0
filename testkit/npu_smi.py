"""An `npu-smi` stand-in for each family, in the layouts of the real one.

env = install_npu_smi(tmp_path, "A2", cards=4)
ascend("soc", "--json", env=env)
"""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

BUSY = (
    "DrvMngGetConsoleLogLevel failed. (ret=4)\n"
    "dcmi model initialized failed, because the device is used. ret is -8020"
)


@dataclass(frozen=True)
class Card:
    soc: str
    table_name: str
    chips: int
    memory_mb: int
    idle_mb: int
    pci_id: str
    model: str = ""


CARDS = {
    "310P": Card("Ascend310P3", "310P3", 2, 44280, 1500, "0xd500"),
    "A2": Card("Ascend910B3", "910B3", 1, 65536, 3200, "0xd802"),
    "A3": Card("Ascend910_9392", "Ascend910", 2, 65536, 3100, "0xd803", "9392"),
    "A5": Card("Ascend950PR_9579", "Ascend950PR", 1, 131072, 5200, "0xd806", "9579"),
    "910A": Card("Ascend910B", "910B", 1, 32768, 1, "0xd801"),
}


def table(
    family, cards=1, *, first_npu=0, health="OK", used_mb=None, memory_mb=None, holders=(), driver="25.5.1"
):
    """What `npu-smi info` prints. `health`, `used_mb` and `holders` (pid, name, MB) are the first chip's."""
    card = CARDS[family]
    rule = "+" + "=" * 27 + "+" + "=" * 15 + "+" + "=" * 52 + "+"

    def row(left, middle, right):
        return f"| {left:<26}| {middle:<14}| {right:<51}|"

    def split(npu, name):
        return f"{npu:<7}| {name}" if family == "A5" else f"{npu:<6}{name}"

    second = {"310P": "Chip  Device", "A3": "Chip  Phy-ID", "A5": split("", "")}.get(family, "Chip")
    hbm = "" if family == "310P" else "  HBM-Usage(MB)"
    lines = [
        rule.replace("=", "-"),
        f"| npu-smi {driver:<24} Version: {driver:<53}|",
        rule.replace("=", "-"),
        row(
            split("NPU ID" if family == "A5" else "NPU", "Name"),
            "Health",
            "Power(W)    Temp(C)           Hugepages-Usage(page)",
        ),
        row(second, "Bus-Id", f"{'NPU Util(%)' if family == 'A5' else 'AICore(%)  '} Memory-Usage(MB){hbm}"),
        rule,
    ]
    for device in range(cards * card.chips):
        npu, chip = first_npu + device // card.chips, device % card.chips
        used = card.idle_mb if device or used_mb is None else used_mb
        ddr = {"310P": "", "910A": "1473 / 13553      "}.get(family, "0    / 0          ")
        ids = {"310P": f"{chip:<6}{device}", "A3": f"{chip:<6}{npu * 2 + chip}", "A5": split("", "")}
        lines += [
            row(
                split(npu, card.table_name),
                "OK" if device else health,
                "90.1        41                0    / 0",
            ),
            row(
                ids.get(family, "0"),
                f"0000:{0x10 + npu:02X}:00.0",
                f"0           {ddr}{used:<5}/ {memory_mb or card.memory_mb}",
            ),
            rule,
        ]
    lines += [row("NPU     Chip", "Process id", "Process name             | Process memory(MB)"), rule]
    lines += [row(f"{first_npu:<8}0", pid, f"{name:<25}| {size}") for pid, name, size in holders]
    if not holders:
        lines.append(f"| No running processes found in NPU {first_npu:<61}|")
    return "\n".join([*lines, rule, ""])


def _board(family, npu, of_chip):
    card = CARDS[family]
    fields = {"NPU ID": npu}
    if of_chip or family == "A5":
        fields |= {"NPU Name": card.model} if card.model else {"Chip Type": "Ascend"}
        fields["Chip Name"] = card.table_name
    if not of_chip:
        fields |= {"PCI Vendor ID": "0x19E5", "PCI Device ID": "0x" + card.pci_id[2:].upper()}
    return "\n".join(f"\t{key:<31}: {value}" for key, value in fields.items())


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def install_npu_smi(folder, family, cards=1, *, hangs=False, fails=None, **details):
    """Write the stand-in under `folder`, and return the variables that put it on PATH.

    `details` go to `table`. With `hangs` it never returns; with `fails` it prints that text and exits 187.
    """
    first = details.get("first_npu", 0)
    answers = {
        "info": table(family, cards, **details),
        f"info -t board -i {first}": _board(family, first, False),
    }
    if family != "A5":
        answers[f"info -t board -i {first} -c 0"] = _board(family, first, True)
    cases = "".join(f"'{asked}') printf '%s\\n' {shlex.quote(text)};;\n" for asked, text in answers.items())
    script = f'case "$*" in\n{cases}*) echo "Error parameter"; exit 215;;\nesac'
    if hangs:
        script = f"echo $$ > {shlex.quote(str(folder))}/npu-smi.pid; exec sleep 600"
    elif fails:
        script = f"printf '%s\\n' {shlex.quote(fails)}; exit 187"
    program = write_program(Path(folder) / "bin" / "npu-smi", script)
    return {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
