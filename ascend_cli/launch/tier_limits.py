"""The calls that a fallback would refuse, as far as a launch shows them before its weights are loaded."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from ascend_cli.launch.kernel_sites import lacks_site
from ascend_cli.launch.traits import LaunchTraits, has_v2_runner
from ascend_runtime import triton_source
from ascend_runtime.plan import Tier

_ATTENTION = ("npu::npu_fused_infer_attention_score", "npu::npu_fused_infer_attention_score_v2")
_EXPERTS = (
    "npu::npu_grouped_matmul",
    "npu::npu_grouped_matmul_swiglu_quant_v2",
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz",
)
_ALL_QUANTISED = (
    *_EXPERTS,
    "npu::npu_quant_matmul",
    "npu::npu_quantize",
    "npu::npu_dynamic_quant",
    "npu::npu_add_rms_norm_dynamic_quant",
    "npu::npu_moe_init_routing_v2",
)
# The fallbacks know int8 and the float types. Each scheme has the operators that it gives anything else.
_BEYOND_INT8: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("W8A8", "W8A8_DYNAMIC", "W8A8_MIX", "W8A8S", "W8A8SC", "W8A16"), ()),
    "W4A8_DYNAMIC": (*_EXPERTS, "npu::npu_quantize"),
    "W4A16": _EXPERTS,
}


def why_unusable(name: str, tier: Tier, traits: LaunchTraits) -> str | None:
    """Why this tier of the operator would fail in this launch, if it is known to."""
    model = traits.model
    cache = str(traits.flags.get("kv-cache-dtype", ""))
    if name in _ATTENTION and (model.quantized_cache or "8" in cache):
        return "the fallback cannot read a quantised KV cache"
    if schemes := sorted(s for s in model.schemes if name in _BEYOND_INT8.get(s, _ALL_QUANTISED)):
        return f"the fallback does not implement {schemes[0][:40]}"
    if name.startswith("triton::") and tier is Tier.HOST:
        return _interpreter_obstacle(name.partition("::")[2], traits.packages)
    return None


def why_unattached(name: str, tier: Tier, traits: LaunchTraits) -> str | None:
    """Why a twin or a sampler would replace nothing in this launch. A development build may differ."""
    release, v2_runner = traits.release, has_v2_runner(traits.release, traits.env)
    if tier is Tier.TORCH and not release.build and lacks_site(name, release.version, v2_runner):
        return f"the V{2 if v2_runner else 1} runner of vllm-ascend {release} calls nothing that it fits"
    return None


def _interpreter_obstacle(kernel: str, packages: tuple[Path, ...]) -> str | None:
    """A name that several kernels share is refused only if all must be. Each rank checks its own again."""
    reasons = []
    for source in _kernel_modules(packages):
        if f"def {kernel}(" in source:
            try:
                reasons.append(triton_source.obstacle(source, kernel))
            except (SyntaxError, ValueError):  # The engine's Python may be newer than ours.
                return None
    return reasons[0] if reasons and all(reasons) else None


@functools.cache
def _kernel_modules(packages: tuple[Path, ...]) -> list[str]:
    def sources() -> Iterator[str]:
        for path in (path for package in packages for path in sorted(package.rglob("*.py"))):
            try:
                yield path.read_text(errors="replace")
            except OSError:
                continue

    return [source for source in sources() if re.search(r"@(triton\.)?jit\b", source)]
