"""The operators that a name or a glob stands for, and the tiers that each has."""

import functools
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import nearest
from ascend_cli.hardware.families import Family
from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.operator_kinds import is_collective, is_plumbing
from ascend_runtime.plan import Tier

_FORM = re.compile(r"(\w+::)?\w+", re.ASCII)
_PREFIXES = re.compile(
    r"^(?:torch\.ops\.(\w+)\.|torch_npu\.|(aten|npu|atb|_C_ascend|fla_npu)\.(?:ops\.ascendc\.)?)"
)
_VENDOR_NAMESPACES = ("npu::", "atb::", "_C_ascend::", "fla_npu::")
_MOST_NAMED = 4
# Models draw no random numbers; only samplers do, and they run after the graph.
_RANDOM = frozenset({"aten::exponential_", "aten::multinomial", "aten::uniform_"})


def aten_operators() -> list[str]:
    return [name for name, computes in _aten().items() if computes]


def catalogued(family: Family | None) -> list[str]:
    """The operators with a `torch` tier that the engine calls on this family."""
    return [
        name
        for name, operator in CATALOGUE.items()
        if "." not in name
        and not is_plumbing(name)
        and (family is None or family.runtime_key in operator.families)
    ]


def tiers_of(name: str, family: Family | None = None) -> tuple[Tier, ...]:
    if is_plumbing(name) or is_collective(name) or not _aten().get(name, True):
        return (Tier.VENDOR,)
    if name.startswith("triton::") and family and not family.capabilities.triton:
        # The host tier of a Triton kernel is Triton's interpreter, which this chip does not have.
        return (Tier.VENDOR, Tier.TORCH) if name in CATALOGUE else (Tier.VENDOR,)
    if name in CATALOGUE:
        return tuple(map(Tier, CATALOGUE[name].tiers))
    return (Tier.VENDOR,) if name.startswith(_VENDOR_NAMESPACES) else (Tier.VENDOR, Tier.HOST)


def place_of(name: str) -> Place:
    """Where the operator runs. One that is not known to run elsewhere may be in any graph."""
    if name in CATALOGUE:
        return CATALOGUE[name].place
    return Place.OUTSIDE if name in _RANDOM else Place.MODEL


def matching(pattern: str, names: list[str]) -> list[str]:
    whole = pattern if "::" in pattern else f"*::{pattern}"
    return [name for name in names if fnmatchcase(name, whole)]


def is_known(name: str) -> bool:
    return name in CATALOGUE or name in _aten()


def full_name(typed: str) -> str:
    """Complete a name. It may come from a traceback, like `torch.ops.aten.add.Tensor`."""
    name = _PREFIXES.sub(lambda m: f"{m[1] or m[2]}::" if m[1] or m[2] else "", typed).partition(".")[0]
    if not _FORM.fullmatch(name):
        raise UsageError(f"{typed!r} is no operator's name.", "Give a name such as aten::exponential_.")
    if "::" in name:
        namespace = name.partition("::")[0]
        known = {other.partition("::")[0] for other in CATALOGUE} | {"aten", "triton"}
        if namespace not in known and nearest(namespace, known, cutoff=0.7):
            raise unknown(name)
        return name
    found = sorted({other for other in (*CATALOGUE, *_aten()) if other.partition("::")[2] == name})
    if len(found) > 1:
        raise UsageError(f"{name} can mean {' or '.join(found)}.", "Give the whole name.")
    if not found:
        raise unknown(name)
    return found[0]


def unknown(name: str) -> UsageError:
    return UsageError(f"Unknown operator {name!r}.", f"{suggestion(name)}`ascend ops` lists the operators.")


def suggestion(name: str) -> str:
    by_bare_name = {other.partition("::")[2]: other for other in (*aten_operators(), *catalogued(None))}
    near = nearest(name.rpartition("::")[2][:100], by_bare_name, cutoff=0.7)
    return f"Did you mean {by_bare_name[near]}? " if near else ""


def listed(names: Iterable[str]) -> str:
    first, *more = names
    if len(more) >= _MOST_NAMED:
        return f"{', '.join([first, *more[: _MOST_NAMED - 2]])} and {len(more) - _MOST_NAMED + 2} more"
    return ", ".join([first, *more])


@functools.cache
def _aten() -> dict[str, bool]:
    """Each ATen operator, and whether it computes. A test keeps the file in step with torch."""
    lines = Path(__file__).with_name("aten_operators.txt").read_text().splitlines()
    words = (word for line in lines if not line.startswith("#") for word in line.split())
    return {f"aten::{word.removeprefix('-')}": not word.startswith("-") for word in words}
