"""The engine's settings that a plan needs: weights that a graph can hold, and operators left unfused."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ascend_cli.hardware.families import Family
from ascend_cli.launch.flags import Flags, merge_flags
from ascend_cli.launch.operator_names import listed
from ascend_cli.launch.traits import LaunchTraits, variable_of
from ascend_runtime.graph_rules import GraphFit
from ascend_runtime.nz_operands import WeightLayout, meets_nz

_NZ_MODE = "weight_nz_mode"
_COMPILER = "ascend_compilation_config"
_ADD_AND_NORM = ("npu::npu_add_rms_norm", "_C_ascend::npu_add_rms_norm_bias")


@dataclass(frozen=True)
class Needs:
    # The keys of --additional-config that are changed, without their groups.
    keys: tuple[str, ...] = ()
    flags: Flags = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(
            (*self.keys, *other.keys),
            merge_flags(self.flags, other.flags),
            {**self.env, **other.env},
            (*self.notes, *other.notes),
            (*self.warnings, *other.warnings),
        )


def around_nz(
    portable: Collection[str],
    family: Family,
    traits: LaunchTraits | None,
    fit_with: Callable[[Iterable[str]], GraphFit],
) -> tuple[GraphFit, Needs]:
    """Keeps the `torch` tiers that meet NZ tensors out of the graphs, or else their weights out of NZ.

    `fit_with` gives the graphs that remain if these operators cannot be captured.
    """
    layout = _layout(traits) if traits else WeightLayout()
    on_nz, always_on_nz = (
        [name for name in portable if meets_nz(name, family.runtime_key, chosen)]
        for chosen in (layout, replace(layout, nz_mode=0))
    )
    fit, needs = fit_with(on_nz), Needs()
    if traits and traits.setting(_NZ_MODE) is None and fit_with(always_on_nz).mode is not fit.mode:
        freed = listed(name for name in on_nz if name not in always_on_nz)
        on_nz, fit = always_on_nz, fit_with(always_on_nz)
        has_key = traits.has_key(_NZ_MODE)
        name = _NZ_MODE if has_key else variable_of(_NZ_MODE)
        note = f"Setting {name}=0: no graph can hold the torch tier of {freed} on weights in NZ format."
        flags, env = ({"additional-config": {name: 0}}, {}) if has_key else ({}, {name: "0"})
        needs = Needs((name,), flags, env, (note,))
    if blamed := [name for name in on_nz if name in fit.lowered_by]:
        note = (
            f"The engine gives {listed(blamed)} tensors in NZ format, on which no torch tier can be captured."
        )
        needs += Needs(notes=(note,))
    return fit, needs


def _layout(traits: LaunchTraits) -> WeightLayout:
    return WeightLayout(
        traits.may_be_quantized,
        traits.may_have_experts,
        _whole(traits.setting(_NZ_MODE), 1),
        bool(_whole(traits.setting("enable_fused_mc2"), 0)),
        traits.model.mla or not traits.model.layers,
    )


def _whole(value: Any, default: int) -> int:
    return int(value) if isinstance(value, int) or str(value) in ("0", "1", "2") else default


@dataclass(frozen=True)
class FusionPass:
    """A pass of the engine's compiler. A release has it if it reads the key."""

    key: str
    removes: tuple[str, ...]
    # Whether its patterns can occur in this launch.
    applies: Callable[[LaunchTraits], bool] = lambda _: True
    default: bool = True
    # 310P has neither the fused norms nor Triton.
    families: tuple[Family, ...] = (Family.A2, Family.A3, Family.A5)

    @property
    def path(self) -> str:
        return f"{_COMPILER}.{self.key}"


def _has_bfloat16_heads_of_128(traits: LaunchTraits) -> bool:
    chosen = str(traits.flags.get("dtype", "auto"))
    dtype = traits.model.dtype if chosen == "auto" else chosen
    return dtype not in ("float16", "half") and traits.model.head_size in (None, 128)


# `fuse_muls_add` removes only aten operators, and switching one of those already turns the compiler off.
PASSES = (
    FusionPass(
        "fuse_norm_quant",
        (*_ADD_AND_NORM, "npu::npu_rms_norm", "npu::npu_quantize", "npu::npu_dynamic_quant"),
        lambda traits: traits.may_be_quantized,
    ),
    FusionPass(
        "fuse_qknorm_rope",
        ("npu::npu_rms_norm", "triton::_triton_rope", "atb::_npu_rotary_embedding", "npu::npu_mrope"),
        _has_bfloat16_heads_of_128,
    ),
    FusionPass("fuse_allreduce_rms", _ADD_AND_NORM, default=False),
    # npugraph_ex has patterns of its own, and no key for them alone. They start from torch-npu's
    # add-and-norm, in whose place A2 and A3 call vllm-ascend's.
    FusionPass(
        "enable_npugraph_ex",
        ("npu::npu_add_rms_norm", "npu::npu_quantize", "npu::npu_dynamic_quant"),
        lambda traits: traits.may_be_quantized or traits.may_have_experts,
        families=(Family.A5,),
    ),
)


def passes_on(family: Family, traits: LaunchTraits) -> Iterator[FusionPass]:
    """The passes that the launch's compiler would run, if it has graphs, and that may match its model."""
    for fusion in PASSES if traits.is_compiled else ():
        chosen = traits.setting(fusion.path)
        if (
            family in fusion.families
            and (fusion.default if chosen is None else chosen)
            and fusion.applies(traits)
        ):
            yield fusion


def unfused(operators: Collection[str], family: Family, traits: LaunchTraits) -> Needs:
    """Turns off each pass that would replace calls of these operators by a kernel of the vendor's."""
    needs = Needs()
    for fusion in passes_on(family, traits):
        removed = [name for name in fusion.removes if name in operators]
        if not (removed and traits.has_key(fusion.path)):
            continue
        if traits.setting(fusion.path):
            message = f"Your {fusion.key} fuses calls of {listed(removed)} away, so those are not switched."
            needs += Needs(warnings=(message,))
        else:
            note = f"Turning {fusion.key} off: it would fuse calls of {listed(removed)} away."
            flags = {"additional-config": {_COMPILER: {fusion.key: False}}}
            needs += Needs((fusion.key,), flags, notes=(note,))
    return needs
