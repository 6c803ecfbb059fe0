"""What the user asked for, and the form of one `--fallback`: `OP[=TIER][@PLACE]`."""

from collections.abc import Iterable
from dataclasses import dataclass

from ascend_cli.errors import UsageError
from ascend_cli.names import choose, fold
from ascend_runtime.catalogue import Place
from ascend_runtime.plan import Tier
from ascend_runtime.reports import Report

TIERS = {tier.value: tier for tier in Tier}
# No tier, but written as one: the operator's own kernel, with the device synchronised around it.
SYNC = "sync"


@dataclass(frozen=True)
class Choices:
    """The options as typed."""

    tier: str | None = None
    fallbacks: tuple[str, ...] = ()
    workarounds: bool = True
    record: str = "off"


@dataclass(frozen=True)
class Fallback:
    target: str
    # None stands for the first tier that the operator has beside `vendor`.
    tier: Tier | None = None
    synchronised: bool = False
    place: Place | None = None


def parse_fallback(text: str) -> Fallback:
    rest, at, place_name = text.strip().partition("@")
    target, equals, tier_name = (part.strip() for part in rest.partition("="))
    if not target or "," in text:
        raise UsageError(
            f"--fallback needs one operator, not {text!r}.",
            "Give OP or OP=TIER, such as aten::exponential_=host, and repeat the option for more.",
        )
    place = choose(place_name, {place.value: place for place in Place}, "place") if at else None
    synchronised = fold(tier_name) == SYNC
    tier = choose(tier_name, {**TIERS, SYNC: Tier.VENDOR}, "tier") if equals else None
    return Fallback(target, tier, synchronised, place)


def fallback_option(operator: str, tier: str, recorded: Iterable[Report] = ()) -> str:
    """The `--fallback` value for a tier or `sync`. It keeps the graphs if a recorded run allows it."""
    with_graphs = [report for report in recorded if report.graphs_captured and report.last_calls]
    outside = with_graphs and not any(operator in report.captured for report in with_graphs)
    return f"{operator}={tier}@{Place.OUTSIDE.value}" if outside else f"{operator}={tier}"
