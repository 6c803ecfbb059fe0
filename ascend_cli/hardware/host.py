"""A machine: its files, environment variables and programs, and Huawei's software on it."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ascend_cli.base import process
from ascend_cli.base.durations import parse_duration
from ascend_cli.base.process import Completed
from ascend_cli.hardware.families import Family

ROOT_VARIABLE = "ASCEND_CLI_HOST_ROOT"
TIMEOUT_VARIABLE = "ASCEND_CLI_PROBE_TIMEOUT"

_HUAWEI = "0x19e5"
_MOST_READ = 2**20
# Importing torch and opening a device takes far longer than asking the driver.
_DEVICE_FACTOR = 6

ROOT = "/usr/local/Ascend"


@dataclass(frozen=True)
class Host:
    environ: Mapping[str, str] = field(repr=False)
    root: Path = Path("/")
    timeout: float = 15.0
    cwd: Path | None = None
    """The working folder of the programs that are started here."""

    @classmethod
    def current(cls) -> "Host":
        timeout = os.environ.get(TIMEOUT_VARIABLE)
        return cls(
            dict(os.environ),
            Path(os.environ.get(ROOT_VARIABLE) or "/"),
            parse_duration(timeout, TIMEOUT_VARIABLE) if timeout else cls.timeout,
            Path.cwd(),
        )

    @property
    def device_timeout(self) -> float:
        return self.timeout * _DEVICE_FACTOR

    def path(self, absolute: str | Path) -> Path:
        return self.root / str(absolute).lstrip("/")

    def user_path(self, typed: str | Path) -> Path:
        """A path that the user typed, as their shell would have read it."""
        return (self.cwd or Path()) / os.path.expanduser(typed)  # noqa: PTH111  # Path's method raises for `~nobody`.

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

    def run(self, argv: Sequence[str | Path], timeout: float | None = None) -> Completed:
        return process.run(argv, timeout or self.timeout, self.environ, self.cwd)

    def device_numbers(self) -> list[int]:
        """The number N of each `/dev/davinciN`."""
        matches = (re.fullmatch(r"davinci([0-9]+)", name) for name in self.names_in("/dev"))
        return sorted(int(match[1]) for match in matches if match)

    def pci_families(self) -> list[Family]:
        """The family of each NPU on the PCI bus, whether or not this container has it.

        This needs no driver.
        """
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


@dataclass(frozen=True)
class Software:
    versions: Mapping[str, str]
    """The versions of `driver`, `firmware`, `cann` and `nnal`. What was not found is absent."""
    driver_folder: str
    cann_folder: str | None
    cann_script: str | None
    """The `set_env.sh` to source."""
    nnal_script: str | None


def read_software(host: Host) -> Software:
    env = host.environ
    driver_root = _value(host.read("/etc/ascend_install.info"), "Driver_Install_Path_Param") or ROOT
    # A user who is not root installs CANN at home.
    roots = (ROOT, f"{env.get('HOME', '/root')}/Ascend")
    usual = (f"{root}/{name}" for root in roots for name in ("cann", "ascend-toolkit/latest"))
    cann = _first(host, (env.get("ASCEND_HOME_PATH"), env.get("ASCEND_TOOLKIT_HOME"), *usual))
    atb = [f"{root}/nnal/atb" for root in roots]
    if home := env.get("ATB_HOME_PATH"):
        atb.insert(0, posixpath.normpath(f"{home}/../../.."))
    atb_versions = [home and posixpath.normpath(f"{home}/../.."), *(f"{folder}/latest" for folder in atb)]
    nnal = _first(host, (f"{folder}/version.info" for folder in atb_versions if folder))
    driver = host.read(f"{driver_root}/driver/version.info")
    versions = {
        "driver": _value(driver, "package_version") or _value(driver, "Version"),
        "firmware": _value(host.read(f"{driver_root}/firmware/version.info"), "Version"),
        "cann": _cann_version(host, cann) if cann else None,
        "nnal": _value(host.read(nnal), "Ascend-cann-atb") if nnal else None,
    }
    return Software(
        {name: version for name, version in versions.items() if version},
        driver_folder=f"{driver_root}/driver",
        cann_folder=cann,
        cann_script=cann and _first(host, (f"{cann}/set_env.sh", f"{posixpath.dirname(cann)}/set_env.sh")),
        nnal_script=_first(host, (f"{folder}/set_env.sh" for folder in atb)),
    )


def huawei_version(text: str) -> Version | None:
    """The release in `8.0.RC3.20`, `8.1.T6`, `9.0.0-beta.1` or `24.1.rc3.7`, without the build."""
    found = re.match(r"(?i)v?([0-9]{1,4}\.[0-9]{1,4}(?:\.(?:rc|t)?[0-9]{1,4})?)", text.strip())
    return Version(found[1].lower().replace(".t", ".dev")) if found else None


def _cann_version(host: Host, folder: str) -> str | None:
    """Reads CANN's version from its files, because the folder's name can disagree with them."""
    for inner in (name for name in host.names_in(folder) if name.endswith("-linux")):
        names = [
            n for n in host.names_in(f"{folder}/{inner}") if re.fullmatch(r"ascend_\w+_install\.info", n)
        ]
        for name in sorted(names, key=lambda name: "toolkit" not in name):
            if version := _value(host.read(f"{folder}/{inner}/{name}"), "version"):
                return version
    found = re.search(r"_installed_version=\[[^:\]]*:([^\]]+)\]", host.read(f"{folder}/version.cfg") or "")
    return found[1] if found else None


def _value(text: str | None, key: str) -> str | None:
    found = re.search(rf"(?im)^[ \t]*{re.escape(key)}[ \t]*[=:][ \t]*\"?([^\s\"]+)", text or "")
    return found[1] if found else None


def _first(host: Host, paths: Iterable[str | None]) -> str | None:
    return next((path.rstrip("/") for path in paths if path and host.exists(path)), None)
