"""Huawei's own software on a host: the driver, CANN and NNAL, read from their version files."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.version import Version

from ascend_cli.hardware.host import Host

ROOT = "/usr/local/Ascend"


@dataclass(frozen=True)
class Software:
    versions: Mapping[str, str]
    """Of `driver`, `firmware`, `cann` and `nnal`. What was not found is absent."""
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
    """From the files: the folder's name can disagree with them."""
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
