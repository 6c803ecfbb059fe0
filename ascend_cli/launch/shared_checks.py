"""The checks that both a launch and the doctor make, each decided here and nowhere else.

A check gives a `Detection`, which has no wording. The launch says it in one line, in `checks.py`. The doctor
gives its cause and evidence too, in the user's language, from the knowledge entry with the same id.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from ascend_cli.base.findings import Severity
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Chip, Inventory
from ascend_cli.knowledge.releases import NEAR_TAG_COMMITS, RELEASES, Release

# On an idle chip the driver holds up to this much memory, or this share of it if that is more.
_IDLE_MB = 4096
_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class Detection:
    id: str
    values: Mapping[str, object]
    """The facts that the wording may name."""
    evidence: str = ""
    severity: Severity | None = None
    """None stands for the severity of the knowledge entry."""


def wrong_build(built_for: Family | None, family: Family, release: Release | None) -> Iterator[Detection]:
    if built_for not in (None, family):
        wanted = family.capabilities
        tag = f"v{release or 'VERSION'}{wanted.image_suffix}"
        values = {"built": built_for, "family": family, "tag": tag, "soc": wanted.build_soc_version}
        yield Detection("built-for-another-family", values)


def unknown_release(release: Release) -> Iterator[Detection]:
    if not release.is_known:
        yield Detection(
            "release-not-known",
            {"release": release.build or release, "known": f"{RELEASES[-1]} - {RELEASES[0]}"},
        )


def same_number(one: Version, other: Version) -> bool:
    return (one.major, one.minor, one.micro) == (other.major, other.minor, other.micro)


def vllm_mismatch(release: Release, plugin: Version, vllm: Version) -> Iterator[Detection]:
    """`plugin` is the installed version of vllm-ascend, and `release` the release that it is taken for."""
    plugin = Version(release.build) if release.build else plugin
    values = {
        "release": release,
        "found": vllm.public,
        "wanted": release.vllm or plugin.base_version,
        "plugin": plugin,
        "commits": plugin.dev,
    }
    if release.vllm is None:
        # A release of vllm-ascend shares its first two numbers with its vLLM.
        if vllm.release[:2] != plugin.release[:2] and vllm.dev is None and plugin.dev is None:
            yield Detection("vllm-mismatch", values, severity=Severity.WARNING)
    elif not same_number(vllm, Version(release.vllm)):
        sure = vllm.dev is None and (plugin.dev or 0) <= NEAR_TAG_COMMITS
        name = "vllm-mismatch" if plugin.dev is None else "vllm-mismatch-dev-build"
        yield Detection(name, values, severity=None if sure else Severity.WARNING)


def unhealthy_chips(chips: Sequence[Chip]) -> Iterator[Detection]:
    if unwell := [chip for chip in chips if chip.health and chip.health.upper() != "OK"]:
        grave = any(chip.health in ("Alarm", "Critical") for chip in unwell)
        health = ", ".join(dict.fromkeys(str(chip.health) for chip in unwell))
        yield Detection(
            "chip-health",
            {"count": len(unwell), "health": health, "npu": unwell[0].npu, "chip": unwell[0].chip},
            "\n".join(f"{chip.label}: {chip.health}" for chip in unwell),
            Severity.ERROR if grave else Severity.WARNING,
        )


def device_order(visible_devices: str | None) -> Iterator[Detection]:
    words = [word.strip() for word in (visible_devices or "").split(",")]
    if all(re.fullmatch("[0-9]{1,9}", word) for word in words):
        numbers = list(map(int, words))
        if numbers != sorted(numbers):
            rising = ",".join(map(str, sorted(set(numbers))))
            yield Detection(
                "visible-devices-order", {"rising": rising}, f"{VISIBLE_DEVICES}={visible_devices}"
            )


def host_device_ids(inventory: Inventory) -> Iterator[Detection]:
    """Phy-IDs differ from the runtime's numbers where only some of the host's chips are here."""
    if inventory.by_physical_id:
        every = sorted((*inventory.chips, *inventory.hidden), key=lambda chip: (chip.npu, chip.chip))
        own = ",".join(map(str, sorted(map(every.index, inventory.chips))))
        yield Detection(
            "visible-devices-of-host", {"own": own}, f"{VISIBLE_DEVICES}={inventory.visible_devices}"
        )


def held_memory(
    inventory: Inventory, chips: Sequence[Chip], needed_share: float | None = None
) -> Iterator[Detection]:
    """Find the chips whose memory others hold. Given the share that a launch needs, skip those with room."""
    usage: dict[str, list[str]] = {"memory-held": [], "memory-held-elsewhere": []}
    for chip in chips:
        used, total = chip.memory_used_mb or 0, chip.memory_total_mb or 0
        # The engine does not count the driver's part against its share.
        if needed_share is not None and (not total or used <= total * (1 + _IDLE_SHARE - needed_share)):
            continue
        line = f"{chip.label}: {chip.memory_used_mb} / {chip.memory_total_mb} MB"
        if holders := inventory.holders_of(chip):
            named = ", ".join(f"{holder.name} (pid {holder.pid}) {holder.memory_mb} MB" for holder in holders)
            usage["memory-held"].append(f"{line}; {named}")
        # A virtual slice of a chip always shows all of its memory as used.
        elif total and used > max(_IDLE_MB, _IDLE_SHARE * total) and "vir" not in (chip.name or ""):
            usage["memory-held-elsewhere"].append(line)
    for name, lines in usage.items():
        if lines:
            yield Detection(name, {"count": len(lines)}, "\n".join(lines))
