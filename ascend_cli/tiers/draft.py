"""A plan in the making: one decision for each operator or glob, where the last word wins."""

from dataclasses import dataclass

from ascend_cli.errors import UsageError
from ascend_cli.hardware.families import Family
from ascend_cli.tiers import operator_names as known
from ascend_cli.tiers.choices import Fallback
from ascend_cli.tiers.known_faults import KnownFault
from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.operator_kinds import is_collective, is_plumbing
from ascend_runtime.plan import Plan, RecordLevel, Tier, is_pattern


@dataclass(frozen=True)
class Decision:
    tier: Tier
    reason: str
    place: Place
    option: str | None = None
    synchronised: bool = False


class Draft:
    def __init__(self, family: Family | None) -> None:
        self.decisions: dict[str, Decision] = {}
        self.warnings: list[str] = []
        self._family = family
        self._key = family.value.lower() if family else ""

    def targets(self, fault: KnownFault) -> dict[str, Tier]:
        return {
            name: tier
            for target, tier in fault.fallbacks.items()
            for name in (
                known.matching(target, known.catalogued(self._family)) if is_pattern(target) else [target]
            )
        }

    def work_around(self, fault: KnownFault) -> None:
        for name, tier in self.targets(fault).items():
            self._decide(name, Decision(tier, reason_for(fault), known.place_of(name)))

    def set_all(self, tier: Tier) -> None:
        self._set_matching(Fallback("*", tier), f"--tier {tier.value}")

    def set_one(self, fallback: Fallback, option: str) -> None:
        if is_pattern(fallback.target):
            if fallback.synchronised:
                raise UsageError(f"{option}: sync takes one operator, not a glob.", "Name each operator.")
            if not self._set_matching(fallback, option):
                tier = f" with a {fallback.tier.value} tier" if fallback.tier else " with a fallback"
                raise UsageError(f"{option} matches no operator{tier}.", "`ascend ops` lists the operators.")
            return
        name = known.full_name(fallback.target)
        listed = name.startswith(("aten::", "sampler::")) and not is_plumbing(name)
        # With a place, the name comes from a recorded run, perhaps of a newer torch than we know.
        if listed and not known.is_known(name) and fallback.place is None:
            raise known.unknown(name)
        tier = _tier(name, fallback, self._family)
        if self._key and name in CATALOGUE and self._key not in CATALOGUE[name].families:
            self.warnings.append(f"vllm-ascend is not known to call {name} on {self._family}.")
        place = fallback.place or known.place_of(name)
        self._decide(name, Decision(tier, option, place, option, fallback.synchronised))

    def _set_matching(self, fallback: Fallback, option: str) -> bool:
        """Catalogued operators are decided by name. The others only the engine knows, so it gets the glob."""
        pattern = fallback.target if "::" in fallback.target else f"*::{fallback.target}"
        namespace, _, bare = pattern.partition("::")
        globs: dict[str, list[str]] = {}
        if fallback.tier is not Tier.TORCH:
            if aten := known.matching(pattern, known.aten_operators()):
                globs[f"aten::{bare}"] = aten
            has_triton = self._family is None or self._family.capabilities.triton
            if has_triton and (namespace == "triton" or pattern == "*::*"):
                globs[f"triton::{bare}"] = []
        for glob, names in globs.items():
            outside = names and all(known.place_of(name) is Place.OUTSIDE for name in names)
            place = fallback.place or (Place.OUTSIDE if outside else Place.MODEL)
            for name in known.matching(glob, list(self.decisions)):
                del self.decisions[name]
            self._decide(glob, Decision(fallback.tier or Tier.HOST, option, place, option))
        names = known.matching(pattern, known.catalogued(self._family))
        names = [
            name
            for name in names
            if fallback.tier is None or fallback.tier in known.tiers_of(name, self._family)
        ]
        for name in names:
            place = fallback.place or known.place_of(name)
            self._decide(name, Decision(_tier(name, fallback, self._family), option, place, option))
        return bool(names or globs)

    def _decide(self, name: str, decision: Decision) -> None:
        self.decisions.pop(name, None)
        self.decisions[name] = decision

    def plan(self, split: frozenset[str] = frozenset(), record: RecordLevel = RecordLevel.OFF) -> Plan:
        globbed = any(
            is_pattern(name) and made.tier is not Tier.VENDOR for name, made in self.decisions.items()
        )
        # `vendor` needs saying only as an exception to a glob.
        tiers = {
            name: made.tier
            for name, made in self.decisions.items()
            if globbed or made.tier is not Tier.VENDOR
        }
        return Plan(
            tiers,
            frozenset(name for name, made in self.decisions.items() if made.synchronised),
            split,
            record,
        )

    def asked(self) -> dict[str, tuple[str, ...]]:
        asked: dict[str, tuple[str, ...]] = {}
        for name, made in self.decisions.items():
            if made.option and (made.tier is not Tier.VENDOR or made.synchronised):
                asked[made.option] = (*asked.get(made.option, ()), name)
        return asked

    def uncapturable(self) -> dict[str, Place]:
        return {
            name: made.place
            for name, made in self.decisions.items()
            if made.synchronised
            or made.tier is Tier.HOST
            or (made.tier is Tier.TORCH and not CATALOGUE[name].capture_safe(self._key or "a2"))
        }

    def unverified(self) -> list[str]:
        return [
            f"The {made.tier.value} tier of {name} writes into NZ-format storage, which is unverified on "
            "hardware. Run `ascend ops --check` before trusting its output."
            for name, made in self.decisions.items()
            if made.tier is not Tier.VENDOR
            and name in CATALOGUE
            and self._key in CATALOGUE[name].writes_nz_on
        ]


def _tier(name: str, fallback: Fallback, family: Family | None) -> Tier:
    tiers = known.tiers_of(name, family)
    if fallback.tier is Tier.VENDOR and not fallback.synchronised:
        return Tier.VENDOR
    if is_collective(name) or (len(tiers) == 1 and (name.startswith("aten::") or is_plumbing(name))):
        raise UsageError(
            f"{name} cannot be switched.",
            "Views, allocation, copies, format casts and collectives always run as they are.",
        )
    if fallback.synchronised:
        if name.startswith("sampler::"):
            raise UsageError(
                f"{name} is no kernel, so sync does not apply to it.", "Name one of its operators."
            )
        return Tier.VENDOR
    if len(tiers) == 1:
        raise UsageError(
            f"{name} has no fallback.", f"{known.suggestion(name)}`ascend ops` lists those that do."
        )
    if fallback.tier and fallback.tier not in tiers:
        raise UsageError(f"{name} has no {fallback.tier.value} tier.", f"Use {name}={tiers[1].value}.")
    return fallback.tier or tiers[1]


def reason_for(fault: KnownFault) -> str:
    return f"{fault.reason} ({fault.source})"
