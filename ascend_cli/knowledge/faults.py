"""The one table of faults known for a chip and a release of vllm-ascend, each with its workaround."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet

from ascend_cli.hardware.families import Family
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier

_UPSTREAM = "https://github.com/vllm-project/vllm-ascend"
_310P = (Family.P310,)


@dataclass(frozen=True)
class KnownFault:
    id: str
    families: tuple[Family, ...]
    # Of vllm-ascend; any one of them may match.
    releases: tuple[str, ...]
    reason: str
    source: str
    # By name, or by a glob over the catalogue.
    fallbacks: Mapping[str, Tier] = field(default_factory=dict)
    graph_modes: Mapping[GraphMode, GraphMode] = field(default_factory=dict)
    # Set where the fault comes from pairing the release with a vLLM that it was not made for.
    vllm: str | None = None
    # Set where it takes this method of speculative decoding.
    speculation: str | None = None

    def applies(self, family: Family | None, release: str | None, vllm: str | None) -> bool:
        """An unknown release is taken to have the fault."""
        if family not in self.families or (self.vllm and not (vllm and _within(vllm, self.vllm))):
            return False
        return release is None or any(_within(release, versions) for versions in self.releases)


def _within(version: str, versions: str) -> bool:
    return SpecifierSet(versions).contains(version, prereleases=True)


KNOWN_FAULTS: tuple[KnownFault, ...] = (
    KnownFault(
        "310p-sampling-hang",
        _310P,
        # 0.18.0 draws the noise on the CPU. The V2 runner of 0.35.0rc1 draws it on the device again, and the
        # releases between 0.25 and that one have not been read.
        ("<0.18.0.dev0", ">=0.18.0.dev0,<=0.18.0rc1", ">=0.26.dev0"),
        "On 310P exponential_ can stall its stream, so that requests with a temperature hang",
        f"{_UPSTREAM}/pull/8017",
        {"aten::exponential_": Tier.HOST},
    ),
    KnownFault(
        "310p-no-triton",
        _310P,
        (">=0.19.dev0,<0.23.dev0",),
        "Triton cannot compile for 310P (Cannot find option named 'Ascend310P3')",
        f"{_UPSTREAM}/issues/7423",
        {"triton::*": Tier.TORCH, "triton::_compute_slot_mapping_kernel": Tier.TORCH},
    ),
    KnownFault(
        "310p-rejection-sampler-noise",
        _310P,
        (">=0.18.0,<0.23.dev0",),
        "On 310P the rejection sampler of speculative decoding still calls exponential_ on the device",
        f"{_UPSTREAM}/pull/8017",
        {"sampler::rejection_sample": Tier.TORCH},
    ),
    KnownFault(
        "rejection-sample-signature",
        (Family.P310, Family.A2, Family.A3, Family.A5),
        ("<0.20.2.dev0",),
        "This vLLM passes synthetic_mode to rejection_sample, which this vllm-ascend does not accept",
        f"{_UPSTREAM}/pull/8899",
        {"sampler::rejection_sample": Tier.TORCH},
        vllm=">=0.20.dev0",
    ),
    KnownFault(
        "310p-full-graphs",
        _310P,
        (">=0",),
        "On 310P a full graph holds attention for decoding only, so a short prompt that replays it gives "
        "wrong tokens",
        "vllm-ascend 0.23.0 on the virtual NPU; see docs/tiers.md",
        graph_modes={GraphMode.FULL: GraphMode.FULL_DECODE_ONLY},
    ),
    KnownFault(
        "310p-ngram-graphs",
        _310P,
        # Up to 0.19.1rc1 only steps without drafts replay a graph. 0.35.0rc1 refuses the method on 310P.
        (">=0.20.dev0",),
        "On 310P a full graph is captured for one token a request and replayed on a request's n-gram drafts, "
        "which gives wrong tokens; piecewise graphs fail to capture",
        "vllm-ascend 0.23.0 on the virtual NPU; see docs/tiers.md",
        graph_modes={mode: GraphMode.NONE for mode in GraphMode if mode is not GraphMode.NONE},
        speculation="ngram",
    ),
)


def faults_for(
    family: Family | None, release: str | None, vllm: str | None = None, speculation: str | None = None
) -> list[KnownFault]:
    return [
        fault
        for fault in KNOWN_FAULTS
        if fault.applies(family, release, vllm) and fault.speculation in (None, speculation)
    ]
