"""Reading a `collect_env.py` report, or the output of `pip list` and `npu-smi`, wherever it is in a text."""

import re

from packaging.utils import canonicalize_name

from ascend_cli.diagnosis.logs.lines import unwrap
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.families import Family, family_of
from ascend_cli.hardware.inventory import Inventory

_LONGEST_LINE = 8000
_LABELS = {
    "pytorch version": "torch",
    "python version": "python",
    "vllm version": "vllm",
    "vllm ascend version": "vllm-ascend",
}
_LABELLED = re.compile(rf"(?i)({'|'.join(_LABELS)}) *: *v?(\d[\w.+!-]*)")
_PACKAGE = re.compile(
    r"(?:\[(?:pip3?|conda|uv)\] +)?([A-Za-z][\w.-]*)(?:==| +)(\d+\.[\w.+!-]+)(?: +[/\w].*)?"
)
_VARIABLE = re.compile(r"([A-Z][A-Z0-9_]+)=(.*)")
_ARCHITECTURE = re.compile(r"(?:Architecture: +|OS *: .*\()(aarch64|x86_64)\)?")


def read_report(name: str, text: str) -> Stack | None:
    """None where the text names no version and no chip."""
    lines = [unwrap(line.strip()).strip() for line in text.split("\n") if len(line) <= _LONGEST_LINE]
    versions: dict[str, str] = {}
    variables: dict[str, str] | None = None
    architecture = None
    section = ""
    for line in lines:
        if line.endswith(":") or line.startswith(("package_name=", "```")):
            section = line
            variables = {} if line == "ENV Variables:" else variables
        if found := _LABELLED.match(line):
            versions[_LABELS[found[1].lower()]] = found[2]
        elif found := _PACKAGE.fullmatch(line):
            package = canonicalize_name(found[1])
            if package not in ("driver", "firmware", "cann", "nnal"):
                versions.setdefault(package, found[2])
        elif line.lower().startswith("version=") and "cann" in section.lower():
            versions.setdefault("cann", line.partition("=")[2])
        elif (found := _VARIABLE.fullmatch(line)) and variables is not None and section == "ENV Variables:":
            variables[found[1]] = found[2]
        elif found := _ARCHITECTURE.fullmatch(line):
            architecture = found[1]
    inventory = npu_smi.parse("\n".join(lines)) or Inventory()
    if not (inventory.chips or versions.keys() & {"vllm", "vllm-ascend", "torch"}):
        return None
    if inventory.npu_smi_version:
        # npu-smi ships with the driver, and bears its version.
        versions["driver"] = inventory.npu_smi_version
    return Stack(name, versions, inventory, variables, _built_for(variables or {}), architecture)


def _built_for(variables: dict[str, str]) -> Family | None:
    """The official images keep the SOC_VERSION that they were built with. There, `910b` means A2."""
    soc = variables.get("SOC_VERSION", "").lower()
    return Family.A2 if soc in ("910b", "ascend910b") else family_of(soc)
