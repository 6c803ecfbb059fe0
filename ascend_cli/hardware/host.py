"""The machine under examination: its files, variables and programs."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_cli import subprocesses
from ascend_cli.durations import parse_duration
from ascend_cli.hardware.families import Family

ROOT_VARIABLE = "ASCEND_CLI_HOST_ROOT"
TIMEOUT_VARIABLE = "ASCEND_CLI_PROBE_TIMEOUT"

_HUAWEI = "0x19e5"
_MOST_READ = 2**20
# Importing torch and opening a device takes far longer than asking the driver.
_DEVICE_FACTOR = 6


@dataclass(frozen=True)
class Host:
    environ: Mapping[str, str]
    root: Path = Path("/")
    timeout: float = 15.0

    @classmethod
    def current(cls) -> "Host":
        timeout = os.environ.get(TIMEOUT_VARIABLE)
        return cls(
            dict(os.environ),
            Path(os.environ.get(ROOT_VARIABLE) or "/"),
            parse_duration(timeout, TIMEOUT_VARIABLE) if timeout else cls.timeout,
        )

    @property
    def device_timeout(self) -> float:
        return self.timeout * _DEVICE_FACTOR

    def path(self, absolute: str | Path) -> Path:
        return self.root / str(absolute).lstrip("/")

    def exists(self, absolute: str | Path) -> bool:
        return os.access(self.path(absolute), os.F_OK)

    def can_open(self, absolute: str | Path) -> bool:
        return os.access(self.path(absolute), os.R_OK | os.W_OK)

    @property
    def in_container(self) -> bool:
        marks = ("/.dockerenv", "/run/.containerenv")
        return "KUBERNETES_SERVICE_HOST" in self.environ or any(map(self.exists, marks))

    def read(self, absolute: str | Path) -> str | None:
        try:
            with self.path(absolute).open(errors="replace") as file:
                return file.read(_MOST_READ)
        except OSError:
            return None

    def names_in(self, folder: str | Path) -> list[str]:
        try:
            return sorted(entry.name for entry in self.path(folder).iterdir())
        except OSError:
            return []

    def which(self, program: str, *also_in: str | Path) -> str | None:
        folders = [self.environ.get("PATH", os.defpath), *(str(self.path(folder)) for folder in also_in)]
        return shutil.which(program, path=os.pathsep.join(folders))

    def run(self, argv: Sequence[str | Path], timeout: float | None = None) -> subprocesses.Completed:
        return subprocesses.run(argv, timeout or self.timeout, self.environ)

    def device_numbers(self) -> list[int]:
        """N of each `/dev/davinciN`."""
        matches = (re.fullmatch(r"davinci([0-9]+)", name) for name in self.names_in("/dev"))
        return sorted(int(match[1]) for match in matches if match)

    def pci_families(self) -> list[Family]:
        """One entry for each NPU on the PCI bus, given to this container or not. Needs no driver."""
        by_id = {hex(f.capabilities.pci_id): f for f in Family if f.capabilities.pci_id}
        found = []
        for address in self.names_in("/sys/bus/pci/devices"):
            vendor, device = (
                (self.read(f"/sys/bus/pci/devices/{address}/{name}") or "").strip().lower()
                for name in ("vendor", "device")
            )
            # Huawei's network cards and bridges have the same vendor.
            if vendor == _HUAWEI and device in by_id:
                found.append(by_id[device])
        return found
