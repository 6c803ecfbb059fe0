"""The chip families, their members, and the one table of what each can do.

Sources: torch-npu's `NpuVariables.h`; vllm-ascend's `utils.py` (0.23.0), `device/hardware_profile.py`
(0.35.0rc1), `setup.py` and installation guide; memory sizes from public `npu-smi` output.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import did_you_mean, fold

_A3_MODELS = ("9391", "9392", "9381", "9382", "9372", "9362", "9363")
_A5_VERSION = 260
_A5_MEMORY_MB = {"PR": 131072, "DT": None}
# A family's name stands for its commonest member.
_ALIASES = {
    "310p": "310p3",
    "a2": "910b3",
    "a3": "910_9392",
    "910c": "910_9392",
    "a5": "950pr_9579",
    "950": "950pr_9579",
    "950pr": "950pr_9579",
    "950dt": "950dt_9582",
    "310b": "310b4",
}


class Family(str, Enum):
    P310 = "310P"
    A2 = "A2"
    A3 = "A3"
    A5 = "A5"
    FIRST_910 = "910A"
    B310 = "310B"

    def __str__(self) -> str:
        return self.value

    @property
    def runtime_key(self) -> str:
        """The family as `ascend_runtime` spells it, such as `310p`."""
        return self.value.lower()

    @property
    def capabilities(self) -> "Capabilities":
        return CAPABILITIES[self]


@dataclass(frozen=True)
class Capabilities:
    products: str
    pci_id: int | None
    supported: bool = False
    """Whether vllm-ascend runs on the family. The fields below describe it under vllm-ascend."""
    dtypes: tuple[str, ...] = ()
    quantized_weights: tuple[str, ...] = ()
    triton: bool = False
    atb: bool = False
    """Whether the engine calls ATB operators, and so needs NNAL."""
    npugraph_ex: bool = False
    mla: bool = False
    fp8_kv_cache: bool = False
    dense_mask: bool = False
    """Whether attention allocates a float16 mask of `max_model_len` squared."""
    block_sizes: tuple[int, ...] = ()
    chips_per_card: int = 1
    build_type: str | None = None
    """`__device_type__` in the `_build_info.py` of a vllm-ascend built for it."""
    build_soc_version: str | None = None
    """The `SOC_VERSION` that the official image is built with."""
    image_suffix: str | None = None

    @property
    def bfloat16(self) -> bool:
        return "bfloat16" in self.dtypes


_A2 = Capabilities(
    products="Atlas 800I A2, 800T A2",
    pci_id=0xD802,
    supported=True,
    dtypes=("bfloat16", "float16"),
    quantized_weights=("int8", "int4"),
    triton=True,
    atb=True,
    npugraph_ex=True,
    mla=True,
    block_sizes=(128,),
    build_type="A2",
    build_soc_version="ascend910b1",
    image_suffix="",
)

CAPABILITIES: dict[Family, Capabilities] = {
    Family.P310: Capabilities(
        products="Atlas 300I Duo, 300I Pro, 300V, 200I Pro",
        pci_id=0xD500,
        supported=True,
        dtypes=("float16",),
        quantized_weights=("int8",),
        atb=True,
        dense_mask=True,
        block_sizes=(128, 64),
        build_type="_310P",
        build_soc_version="ascend310p1",
        image_suffix="-310p",
    ),
    Family.A2: _A2,
    Family.A3: replace(
        _A2,
        products="Atlas 800I A3, 800T A3",
        pci_id=0xD803,
        chips_per_card=2,
        build_type="A3",
        build_soc_version="ascend910_9391",
        image_suffix="-a3",
    ),
    Family.A5: replace(
        _A2,
        products="Ascend 950PR, 950DT",
        pci_id=0xD806,
        quantized_weights=("int8", "int4", "fp8", "hif8", "mxfp8", "mxfp4"),
        atb=False,
        fp8_kv_cache=True,
        build_type="A5",
        build_soc_version="ascend950dt_9582",
        image_suffix="-950dt",
    ),
    Family.FIRST_910: Capabilities(products="first-generation Ascend 910", pci_id=0xD801),
    Family.B310: Capabilities(products="Atlas 200I A2, Orange Pi AIpro", pci_id=None),
}


@dataclass(frozen=True)
class Soc:
    name: str
    """The name as CANN spells it, such as `Ascend310P3`."""
    family: Family
    version: int
    """What `torch_npu.npu.get_soc_version()` returns."""
    memory_mb: int | None = None
    """Nominal memory of one chip: the largest size seen with this name, or None where none was seen."""

    def __str__(self) -> str:
        return self.name

    @property
    def capabilities(self) -> Capabilities:
        return self.family.capabilities


def _numbered(family: Family, first: int, memory_mb: dict[str, int | None]) -> list[Soc]:
    return [Soc(f"Ascend{name}", family, first + i, size) for i, (name, size) in enumerate(memory_mb.items())]


SOCS: tuple[Soc, ...] = (
    *_numbered(Family.P310, 200, {f"310P{model}": 44280 for model in "123457"}),
    *_numbered(
        Family.A2,
        220,
        {"910B1": 65536, "910B2": 65536, "910B2C": 65536, "910B3": 65536, "910B4": 32768, "910B4-1": 65536},
    ),
    *_numbered(Family.A3, 250, {f"910_{model}": 65536 for model in _A3_MODELS}),
    Soc("Ascend950PR_9579", Family.A5, _A5_VERSION, _A5_MEMORY_MB["PR"]),
    Soc("Ascend950DT_9582", Family.A5, _A5_VERSION, _A5_MEMORY_MB["DT"]),
    *_numbered(
        Family.FIRST_910, 100, dict.fromkeys(("910PremiumA", "910ProA", "910A", "910ProB", "910B"), 32768)
    ),
    *_numbered(Family.B310, 240, {f"310B{model}": None for model in "1234"}),
)


def _key(name: str) -> str:
    return fold(name).replace(" ", "").removeprefix("ascend").lstrip("_")


_BY_KEY = {_key(soc.name): soc for soc in SOCS}
# The order matters: `910_95xx` is A5 although it looks like A3, and `910B` with no digit is not A2.
_FAMILY_PATTERNS = (
    (r"310p.*", Family.P310),
    (r"310b.*", Family.B310),
    (r"950.*|910_95.*", Family.A5),
    (r"910b\d.*|.*a2g3.*", Family.A2),
    (r"910_93.*|910c\d?|910", Family.A3),
    (r"910(a|b|pro[ab]|premiuma)(vir\d+)?", Family.FIRST_910),
)


def family_of(name: str) -> Family | None:
    """The family of a chip as npu-smi, CANN or torch_npu names it."""
    key = _key(name)
    return next((family for pattern, family in _FAMILY_PATTERNS if re.fullmatch(pattern, key)), None)


def soc_of(name: str) -> Soc | None:
    """The chip that a machine's name stands for; None where it gives only a family, as `Ascend910` does."""
    key = re.sub(r"vir\d+.*", "", _key(name))
    if "a2g3" in key:
        return _BY_KEY["910b1"]
    if match := re.fullmatch(r"950(pr|dt)_(\d\w{3})", key):
        line = match[1].upper()
        return Soc(f"Ascend950{line}_{match[2]}", Family.A5, _A5_VERSION, _A5_MEMORY_MB[line])
    if re.fullmatch(r"910_95\w\w", key):
        return Soc(f"Ascend{key}", Family.A5, _A5_VERSION)
    return _BY_KEY.get(key)


def typical_soc(family: Family) -> Soc:
    """A member to plan with when only the family is known."""
    key = _key(family.value)
    return _BY_KEY[_ALIASES.get(key, key)]


def parse_soc(text: str) -> Soc:
    """The chip that a person means by `310p3`, `Ascend910B4-1`, `950pr` or a family's name."""
    key = _key(text)
    if key == "910b":
        raise UsageError(
            f"{text!r} can mean two chips: npu-smi calls a first-generation 910 so, and SOC_VERSION an A2.",
            "For an A2 give the whole name, such as 910b3; for the first generation give 910a.",
        )
    if key == "910":
        raise UsageError(
            f"{text!r} is not a whole chip name. In npu-smi's table it is usually an A3.",
            "Give a name such as 910_9392 or 910b3; `ascend soc` shows this host's.",
        )
    if soc := soc_of(_ALIASES.get(key, key)):
        return soc
    hint = did_you_mean(key, [*_BY_KEY, *_ALIASES])
    raise UsageError(
        f"Unknown chip {text!r}.",
        f"{hint}Give a name such as 310p3, 910b3, 910_9392 or 950pr, or a family: 310p, a2, a3, a5.",
    )
