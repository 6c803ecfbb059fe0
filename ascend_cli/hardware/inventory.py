"""What is known of one host's chips."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ascend_cli.hardware.families import Family, Soc, typical_soc

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Chip:
    npu: int
    chip: int = 0
    name: str | None = None
    health: str | None = None
    memory_used_mb: int | None = None
    memory_total_mb: int | None = None
    physical_id: int | None = None
    bus_id: str | None = None

    @property
    def label(self) -> str:
        return f"NPU {self.npu} chip {self.chip}"


@dataclass(frozen=True)
class Holder:
    """A process that holds a chip's memory."""

    npu: int
    chip: int
    pid: int
    name: str
    memory_mb: int


@dataclass(frozen=True)
class Inventory:
    family: Family | None = None
    soc: Soc | None = None
    """The chip's model, or None where the source names only the family."""
    chips: tuple[Chip, ...] = ()
    """The chips that a process started now would see, in the order of its device numbers."""
    hidden: tuple[Chip, ...] = ()
    holders: tuple[Holder, ...] = ()
    npu_ids: tuple[int, ...] = ()
    npu_smi_version: str | None = None
    npu_smi_error: str | None = None
    """What npu-smi said, or that it did not answer, if it is installed but listed no chip."""
    npu_smi_hung: bool = False
    source: str | None = None
    missing: tuple[str, ...] = ()
    """One sentence for each thing that was looked for and not found."""
    notes: tuple[str, ...] = ()
    visible_devices_error: str | None = None
    """The sentence in `missing` that says what is wrong with ASCEND_RT_VISIBLE_DEVICES, if anything is."""
    visible_devices: str | None = None
    """The value of that variable by which `chips` were chosen."""
    by_physical_id: bool = False
    """Whether its numbers fit only as the Phy-IDs that npu-smi shows."""

    @property
    def supported(self) -> bool | None:
        """Whether vllm-ascend runs on these chips; None where that is not known."""
        if self.family:
            return self.family.capabilities.supported
        original_310 = any(re.fullmatch(r"(Ascend ?)?310", chip.name or "") for chip in self.chips)
        return False if original_310 else None

    @property
    def planning_soc(self) -> Soc | None:
        """The chip to plan a launch for: the one found, else a typical member of its family."""
        return self.soc or (typical_soc(self.family) if self.family else None)

    def holders_of(self, chip: Chip) -> list[Holder]:
        return [holder for holder in self.holders if (holder.npu, holder.chip) == (chip.npu, chip.chip)]

    def restricted(self, visible_devices: str | None) -> "Inventory":
        """The inventory that a process sees with this value of ASCEND_RT_VISIBLE_DEVICES."""
        if visible_devices is None or not self.chips:
            return self
        wanted = [word.strip() for word in visible_devices.split(",")]
        # The runtime numbers the chips that it was given from 0. On A3, people also count by Phy-ID.
        by_number = {str(number): chip for number, chip in enumerate(self.chips)}
        by_physical = {str(chip.physical_id): chip for chip in self.chips if chip.physical_id is not None}
        if by_physical_id := not by_number.keys() >= set(wanted) and by_physical.keys() >= set(wanted):
            by_number = by_physical
        seen: list[Chip] = []
        error = None
        for word in wanted:
            if word not in by_number or by_number[word] in seen:
                error = (
                    f"{VISIBLE_DEVICES}={visible_devices} is read only up to {word!r}: it takes distinct "
                    f"device numbers from 0 to {len(self.chips) - 1}, whatever ids npu-smi shows."
                )
                break
            seen.append(by_number[word])
        hidden = tuple(chip for chip in self.chips if chip not in seen)
        missing = (*self.missing, error) if error else self.missing
        return replace(
            self,
            chips=tuple(seen),
            hidden=hidden,
            missing=missing,
            visible_devices_error=error,
            visible_devices=visible_devices,
            by_physical_id=by_physical_id,
        )


def memory_in_use(chips: Iterable[Chip]) -> dict[str, int]:
    return {chip.label: chip.memory_used_mb for chip in chips if chip.memory_used_mb is not None}
